/* Where logs are stored, and for how long. A rotated log is FILE.part1, FILE.part2 and so on,
 * followed by FILE. */
#pragma once

#include "base/paths.h"
#include "policy/host_config.h"

/* In the state folder, a run has LOGS_FOLDER/ID.jsonl, or a link to the file that it was given. */
#define LOGS_FOLDER "logs"
#define LOG_ENDING ".jsonl"
#define PART_ENDING ".part"
#define LINK_ENDING ".link"
/* ID.out, beside the log, holds the output of a detached sandbox. */
#define OUTPUT_ENDING ".out"
/* ORIGINS_FOLDER/ID says which Sandboxfile the run had, for `allow --save` after its end. It is not
 * beside the log, where a shell's pattern for all logs would match it. */
#define ORIGINS_FOLDER "origins"

MUST_USE struct result log_part_path(const char *log, unsigned part, struct path *path,
                                     struct error *err);
bool log_has_part(const char *log, unsigned part);
/* The lowest number of a part that exists above `part`, or 0. It lists the folder. */
unsigned log_part_after(const char *log, unsigned part);
/* The part number that FILE gets when it is rotated. */
unsigned log_current_part(const char *log);

/* The user's own state folder, and then each tenant's, each followed by `ending`. */
const char **state_folders(struct arena *arena, const char *ending);

struct log_source {
    const char *path;
    const char *run; /* the only run to read from that file, or NULL for all */
};

struct log_sources {
    struct log_source *items;
    size_t count;
};

/* Each of `names` is a file, a folder or a run's ID. Without names, finds the latest run; or
 * with `all`, every run, the oldest first. */
MUST_USE struct result logs_find(const char *const *names, bool all, struct arena *arena,
                                 struct log_sources *sources, struct error *err);
/* The run that the log must hold: the one that was asked for, or the one that its file in the
 * state folder is named after. Else NULL. */
const char *log_expected_run(const struct log_source *source, struct arena *arena);
/* The log's file. A link in the state folder is followed. */
const char *log_file_of(const struct log_source *source, struct arena *arena);
/* log_file_of() for each source, without duplicates. */
const char **logs_files(const struct log_sources *sources, struct arena *arena);

/* Removes the state folder's logs that are older than `retain` and that every sink has
 * received. */
void logs_expire(const struct audit_config *config);
