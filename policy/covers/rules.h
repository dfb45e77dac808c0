/* The rules that say which of the host's paths a sandbox must not see or change, besides those that
 * follow from a path's usual name. Paths and patterns are absolute, and have no links. A rule for
 * a folder holds for all that is below it. */
#pragma once

#include "base/arena.h"
#include "base/nvlist.h"
#include "base/table.h"

/* What a file is searched for before a sandbox may read it. */
enum content_kind {
    CONTENT_UNCHECKED,
    CONTENT_MAYBE_KEY, /* hidden if it holds a private key */
    CONTENT_DOTENV,    /* these three are redacted */
    CONTENT_SETTINGS,  /* `key = value` or `key: value` lines, as in .npmrc */
    CONTENT_GIT_CONFIG,
    CONTENT_CREDENTIALS, /* hidden whatever it holds */
    CONTENT_KIND_LAST = CONTENT_CREDENTIALS
};

enum cover_effect {
    /* `expose` does not lift these. */
    EFFECT_HIDE = 1 << 0,
    EFFECT_SHADOW = 1 << 1,
    EFFECT_SECRET_SOURCE = 1 << 2, /* a dotenv file that a secret is read from */
    /* It lifts the rest. */
    EFFECT_EXPOSE = 1 << 3,
    EFFECT_RUN_BY_GIT = 1 << 4, /* such as a folder that core.hooksPath names */
    EFFECT_INSPECT = 1 << 5,    /* such as the target of a link that is called .env */
    /* A script that a hook calls. It is shared, and the user is told if it changes. */
    EFFECT_CALLED_BY_HOOK = 1 << 6,
    /* A folder on the way to a path that has a rule. These are added automatically. */
    EFFECT_LEADS_TO_RULE = 1 << 7,
    EFFECTS_ALL = (1 << 8) - 1
};

struct cover_rule {
    const char *path; /* or a pattern of path_pattern.h */
    bool is_pattern;
    unsigned effects;
    enum content_kind content; /* for EFFECT_INSPECT */
    struct cover_rule *next;
};

/* A zeroed set is empty. A failure marks the arena. */
struct cover_rules {
    struct arena arena;
    struct table paths;
    struct cover_rule *patterns;
};

/* Copies the rule. Rules for one path add up. Returns whether the set has changed. */
bool cover_rules_add(struct cover_rules *rules, struct cover_rule rule);
/* NULL if the path itself has no rule. */
const struct cover_rule *cover_rules_find(const struct cover_rules *rules, struct span path);

/* Adds a nested list called "rule" for each. */
void cover_rules_encode(struct buffer *out, const struct cover_rules *rules);
/* Adds the list's rules. One that is malformed, or has an effect outside `allowed`, fails the
 * reader. Returns whether the set has changed. */
bool cover_rules_decode(struct nv_reader *in, unsigned allowed, struct cover_rules *rules);

void cover_rules_free(struct cover_rules *rules);
