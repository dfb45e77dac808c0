/* Writes one run's records: JSON Lines, each chained to the line before it. It runs in netd, and
 * has only descriptors; the supervisor looks after the file (audit/log_file.h). */
#pragma once

#include <event2/event.h>

#include "audit/chain.h"
#include "audit/counts.h"
#include "ipc/refusal.h"

#define LOG_NEVER_ROTATES UINT64_MAX

/* The file that records go to. */
struct log_target {
    const char *name; /* for errors */
    struct chain_end end;
    uint64_t rotate_size;
    uint64_t size_max; /* of one run's records */
    uint8_t public_key[SEAL_KEY_SIZE];
};

/* What the writer cannot do by itself. Each gets the setup's `context`. */
struct audit_hooks {
    seal_signer *sign;
    /* A seal has been written, so the file should go to the disk. */
    void (*sealed)(void *context);
    /* Gives the descriptor of an empty file in which the log goes on. */
    struct result (*rotate)(int *fd, void *context, struct error *err);
    /* A write that no caller waited for has failed: stop egress. Called at most once. */
    void (*failed)(const struct error *err, void *context);
    /* The user should hear of this refusal. Repeats are left out. May be NULL. */
    void (*refused)(const struct refusal *refusal, void *context);
};

struct audit_setup {
    struct span identity; /* the fields that all records have alike, as JSON */
    struct log_target target;
    int fd;      /* taken over */
    int echo_fd; /* taken over; or -1 */
    struct event_base *loop;
    const struct audit_hooks *hooks;
    void *context;
};

struct audit_log;

/* NULL without memory. */
struct audit_log *audit_new(const struct audit_setup *setup);

/* The record is written by the end of this turn of the loop, or by an earlier audit_flush().
 * Its strings may hold any bytes. In a flood, a refusal is only counted, and written later as
 * part of a record with `count`. */
void audit_add(struct audit_log *log, const struct audit_event *event);
/* The same for a record of the supervisor's, whose fields are JSON already (audit/record.h). */
void audit_add_formatted(struct audit_log *log, enum event_kind kind, struct span fields);

/* Blocks until the kernel has every record that was added. Call it before acting on a record.
 * It is free when there is nothing to write. After one failure, every later flush fails too. */
MUST_USE struct result audit_flush(struct audit_log *log, struct error *err);

/* Writes the `stop` record, with these fields, and the final seal. */
MUST_USE struct result audit_finish(struct audit_log *log, struct span fields, struct error *err);

/* Of what audit_add() was given. */
const struct audit_counts *audit_counts(const struct audit_log *log);

/* From here on, the hook `refused` gets each refusal once more. */
void audit_repeat_refusals(struct audit_log *log);

/* Adds the fields of the reply to NETD_SUMMARIZE. */
void audit_summarize(const struct audit_log *log, struct buffer *out);

void audit_free(struct audit_log *log);
DEFINE_OWNED(struct audit_log, audit_free)
