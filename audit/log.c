/* Turns events into records, and decides when they are written, sealed and rotated. */
#include "audit/log.h"

#include <stdio.h>
#include <time.h>

#include "audit/findings.h"
#include "audit/floods.h"
#include "audit/record.h"
#include "audit/summary.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    SEAL_AFTER_S = 2
};

/* Apart, so that a flood of refusals cannot hide a finding. */
enum flood_kind {
    FLOOD_OF_REFUSALS,
    FLOOD_OF_FINDINGS,
    FLOOD_KINDS
};

struct audit_log {
    struct log_target target;
    const struct audit_hooks *hooks;
    void *context;
    struct buffer identity; /* the fields that every record has alike */
    struct chain chain;
    uint64_t seq;
    int64_t time_ms;
    char time[sizeof "2000-01-01T00:00:00.000Z"];
    struct event *flush_soon;
    struct event *tally_timer;
    struct event *seal_timer;
    bool has_unwritten_seal;
    bool has_reported_failure;
    uint64_t written; /* by this run */
    struct flood floods[FLOOD_KINDS];
    struct findings findings;
    struct summary summary;
    struct audit_counts counts;
    bool is_finished; /* nothing may follow the final seal */
    bool broken;
    struct error breakage;
};

static struct buffer *begin_line(struct audit_log *log, const char *event)
{
    struct buffer *out = &log->chain.pending;
    struct timespec now;
    struct tm calendar;

    if (out->len == 0)
        event_active(log->flush_soon, EV_TIMEOUT, 0);
    clock_gettime(CLOCK_REALTIME, &now);

    int64_t ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;

    if (ms != log->time_ms && gmtime_r(&now.tv_sec, &calendar)) {
        size_t len = strftime(log->time, sizeof log->time, "%Y-%m-%dT%H:%M:%S", &calendar);

        snprintf(log->time + len, sizeof log->time - len, ".%03dZ", (int)(ms % 1000));
    }
    log->time_ms = ms;
    buffer_add(out, SPAN("{\"v\":1"));
    record_number(out, "seq", ++log->seq);
    record_text(out, "time", log->time);
    buffer_add(out, buffer_span(&log->identity));
    record_text(out, "event", event);
    return out;
}

static struct buffer *begin_record(struct audit_log *log, enum event_kind kind)
{
    if (!evtimer_pending(log->seal_timer, NULL))
        evtimer_add(log->seal_timer, (&(struct timeval){SEAL_AFTER_S, 0}));
    return begin_line(log, event_kind_text(kind));
}

enum seal_kind {
    SEAL_INTERIM,
    SEAL_FINAL
};

static void add_seal(struct audit_log *log, enum seal_kind kind)
{
    buffer_add(begin_line(log, "seal"), kind == SEAL_FINAL ? SPAN(",\"final\":true") : SPAN(""));
    chain_end_seal(&log->chain, log->target.public_key, log->hooks->sign, log->context);
    log->has_unwritten_seal = true;
    evtimer_del(log->seal_timer);
}

static void on_seal_due(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    add_seal(context, SEAL_INTERIM);
}

static struct result write_pending(struct audit_log *log, struct error *err)
{
    struct chain *chain = &log->chain;
    bool is_full = chain->end.file_size + chain->pending.len >= log->target.rotate_size;

    log->written += chain->pending.len;
    if (is_full)
        add_seal(log, SEAL_INTERIM);
    TRY(chain_write(chain, err));
    if (log->has_unwritten_seal)
        log->hooks->sealed(log->context);
    log->has_unwritten_seal = false;
    if (!is_full)
        return RESULT_OK;
    fd_close(&chain->fd);
    chain->end.file_size = 0;
    return log->hooks->rotate(&chain->fd, log->context, err);
}

struct result audit_flush(struct audit_log *log, struct error *err)
{
    if (!log->broken && (log->chain.pending.len || log->chain.pending.failed))
        log->broken = result_failed(write_pending(log, &log->breakage));
    if (log->broken)
        *err = log->breakage;
    return result_from(!log->broken);
}

static void on_flush_soon(evutil_socket_t fd, short what, void *context)
{
    struct audit_log *log = context;
    struct error err;

    (void)fd, (void)what;

    struct result flushed = audit_flush(log, &err);

    /* The log stays sound, for the run's last records. */
    if (!result_failed(flushed) && log->written > log->target.size_max)
        flushed =
            error_set(&err, "the sandbox was killed: its log is over %s, the host's audit.limit",
                      size_text(log->target.size_max).text);
    if (!result_failed(flushed) || log->has_reported_failure)
        return;
    log->has_reported_failure = true;
    log->hooks->failed(&err, log->context);
}

static void write_tally(enum event_kind kind, struct span fields, uint64_t count, void *context)
{
    struct audit_log *log = context;
    struct buffer *out = begin_record(log, kind);

    buffer_add(out, fields);
    record_number(out, "count", count);
    chain_end_line(&log->chain);
}

static void write_tallies(evutil_socket_t fd, short what, void *context)
{
    struct audit_log *log = context;

    (void)fd, (void)what;
    for (enum flood_kind kind = 0; kind < FLOOD_KINDS; kind++)
        flood_drain(&log->floods[kind], write_tally, log);
}

static struct flood *flood_of(struct audit_log *log, const struct audit_event *event)
{
    if (event->kind == EVENT_FINDING)
        return &log->floods[FLOOD_OF_FINDINGS];
    /* A denial after bytes have gone out is a connection's only account of them. */
    return event->has_verdict && event->verdict == VERDICT_DENY && event->kind != EVENT_CLOSE &&
                   event->sent == 0
               ? &log->floods[FLOOD_OF_REFUSALS]
               : NULL;
}

/* Returns its `seq`, or 0 if it was only counted. */
static uint64_t add_event(struct audit_log *log, const struct audit_event *event,
                          const struct evidence *evidence)
{
    struct flood *flood = flood_of(log, event);
    size_t before = log->chain.pending.len;

    audit_counts_add(&log->counts, event);
    if (flood && flood_absorbs(flood, event)) {
        uint64_t ms = flood_patience_ms(flood);

        if (!evtimer_pending(log->tally_timer, NULL))
            evtimer_add(log->tally_timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
        return 0;
    }

    struct buffer *out = begin_record(log, event->kind);

    record_event_fields(out, event);
    for (size_t i = 0; evidence && i < evidence->count; i++)
        buffer_printf(out, "%s%llu%s", i ? "," : ",\"refs\":[",
                      (unsigned long long)evidence->refs[i], i + 1 == evidence->count ? "]" : "");
    chain_end_line(&log->chain);
    if (flood)
        flood->bytes += out->len - before;
    return log->seq;
}

static void add_finding(const struct audit_event *finding, const struct evidence *evidence,
                        void *log)
{
    add_event(log, finding, evidence);
}

void audit_add(struct audit_log *log, const struct audit_event *event)
{
    if (log->broken || log->is_finished)
        return;

    bool is_observed_use = event->verdict == VERDICT_OBSERVE &&
                           (event->kind == EVENT_CONNECT || event->kind == EVENT_HTTP);
    struct refusal refusal;

    if (event->has_verdict && (event->verdict == VERDICT_DENY || is_observed_use) &&
        summary_add(&log->summary, event, &refusal) && log->hooks->refused)
        log->hooks->refused(&refusal, log->context);
    if (event->kind == EVENT_FINDING) {
        struct evidence evidence = findings_evidence(&log->findings, event);

        summary_add_finding(&log->summary, event);
        add_event(log, event, &evidence);
    } else {
        findings_observe(&log->findings, event, add_event(log, event, NULL), clock_ms());
    }
}

void audit_add_formatted(struct audit_log *log, enum event_kind kind, struct span fields)
{
    if (log->broken || log->is_finished)
        return;
    buffer_add(begin_record(log, kind), fields);
    chain_end_line(&log->chain);
}

struct result audit_finish(struct audit_log *log, struct span fields, struct error *err)
{
    write_tallies(-1, 0, log);
    audit_add_formatted(log, EVENT_STOP, fields);
    add_seal(log, SEAL_FINAL);
    log->target.rotate_size = LOG_NEVER_ROTATES;
    log->is_finished = true;
    return audit_flush(log, err);
}

struct audit_log *audit_new(const struct audit_setup *setup)
{
    OWNED(audit_free) struct audit_log *log = malloc(sizeof *log);

    if (!log)
        return NULL;
    *log = (struct audit_log){
        .target = setup->target,
        .hooks = setup->hooks,
        .context = setup->context,
        .chain = {.name = setup->target.name,
                  .fd = setup->fd,
                  .echo_fd = setup->echo_fd,
                  .end = setup->target.end},
        .findings = {.report = add_finding, .context = log},
        .seal_timer = evtimer_new(setup->loop, on_seal_due, log),
        .flush_soon = evtimer_new(setup->loop, on_flush_soon, log),
        .tally_timer = evtimer_new(setup->loop, write_tallies, log),
    };
    buffer_add(&log->identity, setup->identity);
    return log->flush_soon && log->tally_timer && log->seal_timer && !log->identity.failed
               ? MOVE(log)
               : NULL;
}

const struct audit_counts *audit_counts(const struct audit_log *log)
{
    return &log->counts;
}

void audit_repeat_refusals(struct audit_log *log)
{
    table_forget(&log->summary.reported);
}

void audit_summarize(const struct audit_log *log, struct buffer *out)
{
    summary_encode(&log->summary, out);
}

void audit_free(struct audit_log *log)
{
    if (!log)
        return;
    if (log->flush_soon)
        event_free(log->flush_soon);
    if (log->tally_timer)
        event_free(log->tally_timer);
    if (log->seal_timer)
        event_free(log->seal_timer);
    for (enum flood_kind kind = 0; kind < FLOOD_KINDS; kind++)
        flood_free(&log->floods[kind]);
    findings_free(&log->findings);
    summary_free(&log->summary);
    chain_close(&log->chain);
    buffer_free(&log->identity);
    free(log);
}
