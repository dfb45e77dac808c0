/* Reports what the guest does to files, for the log. Past a rate, changes are only counted by
 * folder, so that an install cannot flood the log. */
#pragma once

#include "vm-launcher/files/tree/place.h"
#include "vm-launcher/share_report.h"

/* NULL without memory. */
struct recorder *recorder_new(int socket);
/* Sends all that is left first. */
void recorder_free(struct file_tree *tree);

struct recorded_change {
    enum share_report_kind action;
    size_t volume;
    const char *path;     /* NULL if it is not known */
    const char *old_path; /* of a rename */
    bool is_shadowed;
    bool may_hold_files; /* a folder or a link has arrived at `path` */
};

/* `fd` is borrowed. It gives the size and the hash, and is -1 if there are none. */
void record_change(struct file_tree *tree, const struct recorded_change *change, int fd);
/* The same for what the guest sees at a place. `old_path` is NULL, except for a rename. */
void record_place(struct file_tree *tree, enum share_report_kind action, const struct place *place,
                  const char *old_path);

/* A file that is about to be removed, as it is now. */
struct doomed_file {
    const struct place *place;
    bool is_shadowed;
    int fd; /* or -1 */
};

void doomed_file_open(struct file_tree *tree, const struct place *place,
                      struct doomed_file *doomed);
void record_removal(struct file_tree *tree, const struct doomed_file *doomed);
void doomed_file_close(struct doomed_file *doomed);

/* Whether a hook or another tool runs the file at this path by itself. */
bool is_run_at(const struct file_tree *tree, size_t volume, const char *path);

/* For the kinds that have no file. */
void report_event(struct file_tree *tree, enum share_report_kind kind);

/* Does a little of the work. `busy_ms` is the time of the guest's last request. Returns in how many
 * milliseconds to call it again, or -1. */
int recorder_work(struct file_tree *tree, uint64_t busy_ms);
