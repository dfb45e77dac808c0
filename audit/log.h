/* Writes one run's records: JSON Lines, each chained to the line before it. For netd. */
#pragma once

#include <event2/event.h>

#include "audit/store.h"
#include "ipc/message.h"

/* `run` and `labels` outlive the log. */
struct audit_setup {
    const char *file;    /* --audit: a path, "-" for standard output, or NULL for the default */
    const char *sandbox; /* its name */
    const char *run;     /* its ID, which must be fit for a file's name */
    const char **labels; /* each K=V, ending in NULL; may be NULL */
    const struct audit_config *config;
    const char *tenant;      /* or NULL */
    struct event_base *loop; /* outlives the log */
    /* A write that the log made by itself has failed: stop egress. Called at most once, from the
     * loop. May be NULL. */
    void (*failed)(const struct error *err, void *context);
    void *context;
};

struct audit_log;

/* Of what audit_add() was given, whether written or only counted. */
struct audit_counts {
    uint64_t events[EVENT_KIND_LIMIT][VERDICT_OBSERVE + 2]; /* the last is for no verdict */
    uint64_t sent;
    uint64_t received;
};

/* Appends to the file, whose chain goes on. A file that another run is writing is an error. */
MUST_USE struct result audit_open(const struct audit_setup *setup, struct audit_log **log,
                                  struct error *err);

const struct audit_counts *audit_counts(const struct audit_log *log);

/* The file's absolute path, or NULL for standard output. */
const char *audit_path(const struct audit_log *log);

/* Each writes its record, and flushes. `argv` ends in NULL, and may be NULL. */
MUST_USE struct result audit_start(struct audit_log *log, const struct policy *policy,
                                   const char *const *argv, struct error *err);
/* After a reload. `refusal` is NULL, or says why `policy` is still the old one. */
MUST_USE struct result audit_policy(struct audit_log *log, const struct policy *policy,
                                    const char *refusal, struct error *err);
/* The run's last record, and its seal, which are on the disk when this returns. `reason` may be
 * NULL. */
MUST_USE struct result audit_stop(struct audit_log *log, int exit_status, const char *reason,
                                  struct error *err);

/* The record is written by the end of this turn of the loop, or by an earlier audit_flush().
 * Its strings may hold any bytes. In a flood, a refusal is only counted, and written later as
 * part of a record with `count`. */
void audit_add(struct audit_log *log, const struct audit_event *event);

/* Blocks until the kernel has every record that was added. Call it before acting on a record.
 * It is free when there is nothing to write. After one failure, every later flush fails too. */
MUST_USE struct result audit_flush(struct audit_log *log, struct error *err);

/* For the summary. Returns whether it is new. */
bool audit_keep_tls_advice(struct audit_log *log, const char *text);

/* Tells standard error what was denied, and which line would allow it; nothing if nothing was. */
void audit_print_summary(const struct audit_log *log);

void audit_close(struct audit_log *log);
DEFINE_OWNED(struct audit_log, audit_close)
