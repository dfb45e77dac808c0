/* The state of planning one command's covers, and the steps that work on it. For this folder alone.
 */
#pragma once

#include "base/cover.h"
#include "base/path_trace.h"
#include "base/table.h"
#include "parsers/redactor.h"
#include "supervisor/modes/wrap/covers/defaults.h"
#include "supervisor/modes/wrap/covers/project_search.h"
#include "supervisor/modes/wrap/covers/reserve.h"
#include "supervisor/supervisor.h"

struct cover_planner {
    struct supervisor *supervisor;
    struct arena arena;
    struct reservations *reservations;
    struct redactor redactor;
    const char ***withheld; /* for the notice that lists what is hidden */

    /* These paths have their links followed. */
    const char *home; /* or NULL */
    const char *work_folder;
    const char *project;
    const char **exposed;
    const char **kept;      /* stay visible in a covered folder: exposed paths, and links to them */
    const char **concealed; /* hidden by a default cover, whole or in part */
    const char **reserved;  /* links that exist only while commands run */

    struct project_search *search;
    const char **secret_sources; /* dotenv files */
    size_t project_cover_count;

    size_t copy_count; /* of redacted files */

    /* Sets of paths, so that none is handled twice. */
    struct table pinned;
    struct table covered;

    /* The parts of the plan, in the order in which keyweir-wrap carries them out. */
    struct buffer pins;
    struct buffer read_only_covers;
    struct buffer hiding_covers;
};

/* planner.c */
void planner_free(struct cover_planner *planner);
/* Adds `path` to `table`. Returns false if it was there already. */
bool planner_first_visit(struct cover_planner *planner, struct table *table, const char *path);
/* Pins each folder and link on the way to a path. Otherwise the command could move one of them
 * aside, and leave a file of its own where keyweir or a shell will look next. */
void planner_pin_path(struct cover_planner *planner, const struct trace *trace);
/* Adds a cover that leaves the kept paths within it as they are. */
void planner_add_cover(struct cover_planner *planner, struct buffer *plan, const char *field,
                       enum cover_kind kind, const char *path);
/* Shows `text`, read-only, in the file's place. */
void planner_replace(struct cover_planner *planner, const struct trace *trace, struct span text);
/* Hides the path. If git tracks files there, they are made unreadable instead. */
MUST_USE struct result planner_hide_or_block(struct cover_planner *planner, const char *path,
                                             struct error *err);
/* Whether the folder holds the home folder or the working folder, and so cannot be hidden. */
bool planner_command_needs(const struct cover_planner *planner, const char *folder);
/* Adds `what` and the cover's path to the notice that lists what is hidden. */
void planner_announce(struct cover_planner *planner, const struct default_cover *cover,
                      const char *what);

/* exposed.c */
/* Fills in `exposed` and `kept`, before any cover is planned. */
MUST_USE struct result note_exposed_paths(struct cover_planner *planner,
                                          const struct default_cover *defaults, struct error *err);
bool planner_is_exposed(const struct cover_planner *planner, const struct trace *trace);
bool planner_is_kept(const struct cover_planner *planner, const char *path);

/* credentials.c */
/* Covers each of `defaults`, and then the files that the start-up files among them read. */
MUST_USE struct result cover_credentials(struct cover_planner *planner,
                                         const struct default_cover *defaults, struct error *err);

/* redacted.c */
/* Replaces a file by a copy without its credentials. A file that has none is left alone. */
MUST_USE struct result show_redacted(struct cover_planner *planner,
                                     const struct default_cover *cover, const struct trace *trace,
                                     struct error *err);

/* project.c */
/* Keeps the default covers off the dotenv files that secrets are read from, such as ~/.env. */
void claim_secret_sources(struct cover_planner *planner);
/* Covers what was found, unless it has a cover already. */
MUST_USE struct result cover_project(struct cover_planner *planner, struct error *err);

/* patterns.c */
/* Adds what the patterns of `hide` match to `paths`. */
MUST_USE struct result find_hidden_by_patterns(struct cover_planner *planner, const char ***paths,
                                               struct error *err);
/* Adds the files that editors and databases keep beside `files`. */
void find_side_files(struct cover_planner *planner, const char *const *files, const char ***paths);
/* Adds what the patterns of `expose` that start from a folder match to `kept`. */
MUST_USE struct result keep_exposed_by_patterns(struct cover_planner *planner, struct error *err);
bool is_exposed_by_pattern(const struct cover_planner *planner, const char *path);

/* repositories.c */
/* Covers the repositories that track a concealed file or would see a reservation. */
MUST_USE struct result cover_repositories(struct cover_planner *planner, struct error *err);
