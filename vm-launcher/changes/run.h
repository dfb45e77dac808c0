/* A run's store of shadows, opened, and how each shadow differs from the host's file. */
#pragma once

#include "base/paths.h"
#include "vm-launcher/changes/files.h"
#include "vm-launcher/changes/journal.h"
#include "vm-launcher/shadows/plan.h"

enum {
    RUN_PATHS_MAX = 2000000, /* shadows, and the host's files in removed folders */
    RUN_DEPTH_MAX = 128,
};

/* Why `apply` leaves a change out. */
enum skip {
    SKIP_NONE,
    SKIP_HIDDEN,
    SKIP_REDACTED,
    SKIP_RUN_BY_GIT,
    SKIP_IN_GIT_FOLDER,
    SKIP_PROTECTED,
    SKIP_MAY_HOLD_KEYS,
    SKIP_LOCAL_DOTENV,
    SKIP_LINK,
    SKIP_SPECIAL,
    SKIP_SET_ID,
    SKIP_TOO_DEEP,
    SKIP_NOT_SEEN,
    SKIP_NOT_EMPTY,
    SKIP_VOLUME,
};

/* What a change may be compared with in print. */
enum baseline {
    BASELINE_HOST,
    BASELINE_REDACTED,
    BASELINE_WITHHELD
};

/* A path that has a shadow, or that the host has in a folder that the guest removed. */
struct run_entry {
    struct run_entry *next; /* a folder comes before what is in it */
    struct run_entry *previous;
    struct run_entry *parent;
    const struct shared_volume *volume;
    const char *key; /* "N/PATH" */
    const char *host_path;
    struct file_state guest; /* no file for a whiteout */
    struct file_state host;
    const struct shadow_origin *origin;
    const struct shadow_origin *applied;
    mode_t new_mode; /* of the host's file after `apply`, or 0 if there will be none */
    enum skip skip;
    enum baseline baseline;
    bool is_changed;
    bool is_in_conflict;
    bool is_in_git_folder;
    bool is_too_deep;
    bool is_selected;
    const char *draft; /* see transaction.c */
};

/* Zero it but for `files` and `lock`, as RUN_UNOPENED does. */
struct run {
    struct arena arena;
    const char *folder;
    const char *id;
    int files; /* guest/files */
    int lock;
    bool was_running; /* when it was opened */
    struct share_plan plan;
    struct buffer plan_bytes;
    struct journal origins;
    struct journal applied;
    struct table entries; /* by the host's path */
    struct run_entry *first;
    struct run_entry *last;
    size_t entry_count;
};

#define RUN_UNOPENED ((struct run){.files = -1, .lock = -1})
#define ENTRIES_FOREACH(item, run) \
    for (struct run_entry *item = (run)->first; item; item = item->next)
#define ENTRIES_BACKWARDS(item, run) \
    for (struct run_entry *item = (run)->last; item; item = item->previous)

/* Reads the plan. Until the run is closed, another process that takes the lock waits. */
MUST_USE struct result run_open(struct run *run, const char *folder, bool takes_lock,
                                struct error *err);
/* Reads the origins, what was applied, and the later rules. */
MUST_USE struct result run_read_journals(struct run *run, struct error *err);
void run_close(struct run *run);

/* A file in the store's folder. */
const char *run_file(struct run *run, const char *name);

static inline struct file_place shadow_of(const struct run *run, const struct run_entry *entry)
{
    return (struct file_place){.folder = run->files, .path = entry->key};
}

/* The very file that the scan has judged. */
static inline struct file_place host_file_of(const struct run_entry *entry)
{
    return (struct file_place){
        .folder = AT_FDCWD, .path = entry->host_path, .expected = &entry->host};
}

/* The entry must have an origin. */
struct file_place redacted_copy_of(struct run *run, const struct run_entry *entry);
/* The path within its volume. A volume itself has its name on the host if it is a file. */
const char *entry_path(const struct run_entry *entry);
/* The same, as text for a message. */
const char *entry_name(struct run *run, const struct run_entry *entry);
const char *entry_guest_path(struct run *run, const struct run_entry *entry);

static inline bool entry_is_folder(const struct run_entry *entry)
{
    return S_ISDIR(entry->guest.mode ? entry->guest.mode : entry->host.mode);
}

/* Whether the host's folder there stays, whatever becomes of its mode and its files. */
static inline bool entry_keeps_folder(const struct run_entry *entry)
{
    return S_ISDIR(entry->guest.mode) && S_ISDIR(entry->host.mode);
}
