/* The study of one repository. */
#pragma once

#include "vm-launcher/inspect/program/inspector.h"

struct study {
    const struct inspector *inspector;
    struct cover_rules *rules;
    struct arena arena;
    struct table seen; /* so that no file is read twice for one work tree */
    size_t settings_count;
    size_t script_count;
    size_t mention_count;
    size_t called_count;
    /* A path that was followed would lead elsewhere if its repository were moved. */
    bool depends_on_place;
    bool has_too_much; /* of what git itself runs, so that some of it has no rule */
};

/* marks.c */
/* False if `path` was visited before, for the same purpose and work tree. */
bool study_first_visit(struct study *study, const char *purpose, const char *path,
                       const char *work_tree);
/* Adds a rule for `rule.path`, if that is in a volume. */
void study_add_rule(struct study *study, struct cover_rule rule);
/* As resolve_links(), and knows ~/. The links on the way are what leads git there, and get a rule.
 */
const char *study_follow(struct study *study, const char *folder, struct span path);
/* Adds the rules for a relative path that git follows from each work tree. A sandbox can make any
 * folder one, even after it has written there. False if the path has only dots for names. */
bool study_add_at_any_depth(struct study *study, struct span path);

/* scripts.c. `work_tree` is the folder in which git runs the program; NULL stands for any. */
/* Adds the rules for the programs in a setting's command. */
void study_command(struct study *study, const char *command, const char *work_tree);
/* Adds the rules for the files that a program of git's mentions, and for those that they mention.
 */
void study_program(struct study *study, const char *path, const char *work_tree);
