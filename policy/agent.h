/* A coding agent that a sandbox runs. conf/agents.yaml describes each. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct node;

/* Where the guest finds the project, unless a volume puts it elsewhere. */
#define AGENT_WORKSPACE "/workspace"

/* What an agent gets because of what this host and its project hold. That is found once, at the
 * start, since the sandbox can write the project's files. */
struct agent_extras {
    const char **rules;        /* as --allow takes them */
    const char **secrets;      /* as --secret takes them */
    const char **forge_tokens; /* the names of those that are bound to the remotes' paths */
    const char **logins;
    const char **forbidden_logins; /* by a ceiling */
    /* In pairs: the start of a remote's SSH address, and the HTTPS address that stands for it. */
    const char **git_rewrites;
};

struct agent_spec {
    const char *name;
    const char *title;
    const char *version;
    const struct node *entry; /* in conf/agents.yaml */
    const struct node *common;
    const struct node *node;  /* the Sandboxfile's `agent`, or NULL if the command line names it */
    bool has_other_sandboxes; /* in its Sandboxfile, so that its own must keep apart from those */
    const char *project;      /* the host's folder: a git work tree, if there is one */
    const char *project_in_sandbox;
    const char **command; /* starts the agent */
    const char **env;     /* NAME=value; the file's own `env` comes after these */
    struct agent_extras extras;
};

/* Adds `text` as it stands between quotes in JSON and in TOML. */
void agent_add_escaped(struct buffer *out, struct span text);

struct agent_table {
    const struct node *common;
    const struct node *agents; /* a map of their entries, by name */
};

MUST_USE struct result agent_table_load(struct arena *arena, struct agent_table *table,
                                        struct error *err);
