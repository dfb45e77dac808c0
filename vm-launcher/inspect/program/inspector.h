/* The state of keyweir-inspect, and its answers to the questions of client.h. */
#pragma once

#include "vm-launcher/inspect/program/commits.h"
#include "vm-launcher/inspect/redact/redact.h"

/* A setting of git's that names a path or a command. */
struct path_setting {
    enum path_setting_kind {
        SETTING_OTHER,
        SETTING_INCLUDE,
        SETTING_HOOKS_PATH,
        SETTING_WORK_TREE,
        SETTING_TEMPLATES,
        SETTING_COMMAND,
    } kind;
    const char *value;
    const char *work_tree; /* that it is for; NULL for all */
    const struct path_setting *next;
};

struct inspector {
    struct arena arena;
    const char **roots;
    const char *home; /* or NULL */
    const struct declared_secret *secrets;
    size_t scan_limit;
    const struct path_setting *outer_settings; /* from files that it may be unable to see */
    const char **outer_work_trees;
    struct commit_reader commits;
    struct table comparisons; /* by a file's hash: how often it has differed from a commit's */
};

/* judge.c */
/* As redact_file(), but what is committed is exempt: the file's very bytes, or assignments. */
enum file_verdict judge_file(struct inspector *inspector, const struct inspected_file *file,
                             struct buffer *redacted);

/* study.c */
MUST_USE struct result study_repository(const struct inspector *inspector, const char *folder,
                                        struct cover_rules *rules, struct error *err);
/* Adds the rules for what the outer settings name, which may be in no repository that is seen. */
MUST_USE struct result study_outer_settings(const struct inspector *inspector,
                                            struct cover_rules *rules, struct error *err);
void learn_settings(struct inspector *inspector, const struct outer_settings *settings,
                    struct buffer *reply);

/* scan.c */
MUST_USE struct result scan_roots(struct inspector *inspector, struct cover_rules *rules,
                                  struct buffer *reply, struct error *err);
