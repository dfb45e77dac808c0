/* Where logs lie, and for how long. A log is FILE.part1, FILE.part2 and so on, if it was rotated,
 * then FILE.
 */
#pragma once

#include "base/paths.h"
#include "policy/host_config.h"

/* In the state folder, a run has LOGS_FOLDER/ID.jsonl, or a link to the file that it was given. */
#define LOGS_FOLDER "logs"
#define LOG_ENDING ".jsonl"
#define PART_ENDING ".part"
#define LINK_ENDING ".link"
/* Beside it, what a detached sandbox printed. */
#define OUTPUT_ENDING ".out"

MUST_USE struct result log_part_path(const char *log, unsigned part, struct path *path,
                                     struct error *err);
bool log_has_part(const char *log, unsigned part);
/* The lowest number of a part that exists above `part`, or 0. It lists the folder. */
unsigned log_part_after(const char *log, unsigned part);
/* The number that FILE will get. */
unsigned log_current_part(const char *log);

struct log_source {
    const char *path;
    const char *run; /* the one run of that file that is meant, or NULL */
};

struct log_sources {
    struct log_source *items;
    size_t count;
};

/* Each of `names` is a file, a folder or a run's ID. With none: the latest run, or `all`, the
 * oldest first. */
MUST_USE struct result logs_find(const char *const *names, bool all, struct arena *arena,
                                 struct log_sources *sources, struct error *err);
/* The run that a source must hold, by its name in the state folder or as it was asked for; or NULL.
 */
const char *log_expected_run(const struct log_source *source, struct arena *arena);
/* With a link of ours followed. */
const char *log_file_of(const struct log_source *source, struct arena *arena);
/* The real path of each of those files, once. */
const char **logs_files(const struct log_sources *sources, struct arena *arena);

/* Removes the state folder's logs that are past `retain`, and that every sink has. */
void logs_expire(const struct audit_config *config);
