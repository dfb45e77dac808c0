#include "audit/log.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <time.h>

#include "audit/chain.h"
#include "audit/findings.h"
#include "audit/floods.h"
#include "audit/record.h"
#include "audit/summary.h"
#include "audit/tls_advice.h"
#include "base/clock.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    SEAL_AFTER_S = 2,
    SYNC_CHECK_US = 50 * 1000,
};

/* Apart, so that a flood of refusals cannot hide a finding. */
enum flood_kind {
    FLOOD_OF_REFUSALS,
    FLOOD_OF_FINDINGS,
    FLOOD_KINDS
};

struct audit_log {
    struct arena arena;
    struct audit_setup setup;
    const char *path;
    struct buffer identity; /* the fields that every record has alike */
    struct chain chain;
    uint64_t seq;
    int64_t time_ms;
    char time[sizeof "2000-01-01T00:00:00.000Z"];
    struct event *flush_soon;
    struct event *tally_timer;
    struct event *seal_timer;
    struct event *sync_timer;
    struct seal_key key;
    bool rotates;
    uint64_t written; /* by this run */
    struct flood floods[FLOOD_KINDS];
    struct findings findings;
    struct summary summary;
    struct table tls_advice;
    struct audit_counts counts;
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

static void add_seal(struct audit_log *log, bool is_final)
{
    buffer_add(begin_line(log, "seal"), is_final ? SPAN(",\"final\":true") : SPAN(""));
    chain_end_seal(&log->chain, &log->key);
    evtimer_del(log->seal_timer);
}

static void on_seal_due(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    add_seal(context, false);
}

static struct result check_sync(struct audit_log *log, struct error *err)
{
    TRY(chain_check_sync(&log->chain, err));
    if (log->chain.syncer.is_working && !evtimer_pending(log->sync_timer, NULL) &&
        evtimer_add(log->sync_timer, (&(struct timeval){.tv_usec = SYNC_CHECK_US})) < 0)
        return chain_await_sync(&log->chain, err);
    return RESULT_OK;
}

static struct result write_pending(struct audit_log *log, struct error *err)
{
    struct chain *chain = &log->chain;
    bool is_full =
        log->rotates && chain->size + chain->pending.len >= log->setup.config->rotate_size;

    log->written += chain->pending.len;
    if (is_full)
        add_seal(log, false);
    TRY(chain_write(chain, err));
    if (is_full)
        TRY(chain_rotate(chain, err));
    return chain->syncer.waiting.len || chain->syncer.failure ? check_sync(log, err) : RESULT_OK;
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
    if (!result_failed(flushed) && log->written > log->setup.config->size_max)
        flushed =
            error_set(&err, "the sandbox was killed: its log is over %s, the host's audit.limit",
                      size_text(log->setup.config->size_max).text);
    if (result_failed(flushed) && log->setup.failed)
        MOVE(log->setup.failed)(&err, log->setup.context);
}

static void on_sync_due(evutil_socket_t fd, short what, void *context)
{
    struct audit_log *log = context;

    if (!log->broken && (log->broken = result_failed(check_sync(log, &log->breakage))))
        on_flush_soon(fd, what, log);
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

    log->counts.events[event->kind][event->has_verdict ? event->verdict : VERDICT_OBSERVE + 1]++;
    log->counts.sent += event->kind == EVENT_CLOSE ? event->sent : 0;
    log->counts.received += event->kind == EVENT_CLOSE ? event->received : 0;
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
    if (log->broken)
        return;
    if (event->has_verdict && (event->verdict == VERDICT_DENY ||
                               (event->verdict == VERDICT_OBSERVE &&
                                (event->kind == EVENT_CONNECT || event->kind == EVENT_HTTP))))
        summary_add(&log->summary, event);
    if (event->kind == EVENT_FINDING) {
        struct evidence evidence = findings_evidence(&log->findings, event);

        summary_add_finding(&log->summary, event);
        add_event(log, event, &evidence);
    } else {
        findings_observe(&log->findings, event, add_event(log, event, NULL), clock_ms());
    }
}

/* Of two with one key, the later counts. A sink would get only that one, and its copy of the record
 * would not verify. */
static const char **distinct_labels(const char *const *labels, struct arena *arena)
{
    const char **distinct = NULL;

    for (; labels && *labels; labels++) {
        bool is_repeated = false;

        TEXTS_FOREACH (later, labels + 1)
            is_repeated |= strncmp(later, *labels, strcspn(*labels, "=") + 1) == 0;
        if (!is_repeated)
            texts_add(arena, &distinct, *labels);
    }
    return distinct;
}

static void record_context(struct audit_log *log, const struct policy *policy)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};
    CLEANUP(buffer_free) struct buffer name = {0};
    struct buffer *out = &log->chain.pending;
    const struct passwd *account = getpwuid(geteuid());
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct utsname node = {0};

    uname(&node);
    record_text(out, "node", node.nodename);
    buffer_printf(&name, "%u", geteuid());
    record_text(out, "user", account ? account->pw_name : buffer_text(&name));
    record_text(out, "tenant", log->setup.tenant);
    record_map(out, "labels", distinct_labels(log->setup.labels, &scratch));
    out->failed |= scratch.failed;
    policy_encode(policy, &encoded);
    SHA256((const uint8_t *)encoded.data, encoded.len, digest);
    name.len = 0;
    buffer_printf(&name, "sha256:");
    text_as_hex(&name, span_bytes(digest, sizeof digest));
    record_text(out, "policy", buffer_text(&name));
    record_rules(out, policy_as_written(policy));
}

struct result audit_start(struct audit_log *log, const struct policy *policy,
                          const char *const *argv, struct error *err)
{
    struct buffer *out = begin_record(log, EVENT_START);

    record_context(log, policy);
    record_texts(out, "argv", argv, texts_count(argv));
    chain_end_line(&log->chain);
    return audit_flush(log, err);
}

struct result audit_policy(struct audit_log *log, const struct policy *policy, const char *refusal,
                           struct error *err)
{
    struct buffer *out = begin_record(log, EVENT_POLICY);

    record_text(out, "verdict", verdict_text(refusal ? VERDICT_DENY : VERDICT_ALLOW));
    record_reason(out, reason_with(refusal ? REASON_RELOAD_REFUSED : REASON_NONE, refusal));
    record_context(log, policy);
    chain_end_line(&log->chain);
    return audit_flush(log, err);
}

struct result audit_stop(struct audit_log *log, int exit_status, const char *reason,
                         struct error *err)
{
    write_tallies(-1, 0, log);

    struct buffer *out = begin_record(log, EVENT_STOP);

    record_reason(out, reason_with(reason ? REASON_RUN_FAILED : REASON_NONE, reason));
    record_number(out, "exit", (uint64_t)exit_status);
    chain_end_line(&log->chain);
    add_seal(log, true);
    log->rotates = false;
    TRY(audit_flush(log, err));
    return chain_await_sync(&log->chain, err);
}

/* The folder of logs gets a link to one that lies elsewhere, so that its ID finds it. */
static struct result open_file(struct audit_log *log, struct error *err)
{
    const char *file = log->setup.file;
    bool is_printed = span_is(span_of(file), "-");
    struct path logs;

    /* A sink needs a file to catch up from. */
    if (is_printed && !log->setup.config->sinks)
        return chain_open(&log->chain, NULL, false, err);
    file = is_printed ? NULL : file;
    log->rotates = !file;
    TRY(folder_ensure(FOLDER_STATE, LOGS_FOLDER, &logs, err));
    log->path = file ? arena_printf(&log->arena, "%s", file)
                     : arena_printf(&log->arena, "%s/%s" LOG_ENDING, logs.text, log->setup.run);
    TRY(chain_open(&log->chain, log->path, log->rotates, err));
    log->chain.echoes = is_printed;
    if (log->setup.config->sinks && !log->chain.part)
        return error_usage(
            err, "sinks catch up from the log's file, and %s is none; name one, or -", log->path);

    struct path real;
    const char *absolute = realpath(log->path, real.text);
    const char *link = arena_printf(&log->arena, "%s/%s" LINK_ENDING, logs.text, log->setup.run);

    log->path = absolute ? arena_printf(&log->arena, "%s", absolute) : NULL;
    /* Without its path, the log would not be hidden from the sandbox. */
    if (log->arena.failed)
        return error_no_memory(err);
    unlink(link);
    if (file && absolute && symlink(absolute, link) < 0)
        return error_errno(err, "cannot make %s", link);
    return RESULT_OK;
}

struct result audit_open(const struct audit_setup *setup, struct audit_log **log, struct error *err)
{
    OWNED(audit_close) struct audit_log *opened = calloc(1, sizeof *opened);

    if (!opened)
        return error_no_memory(err);
    opened->setup = *setup;
    opened->chain.fd = -1;
    opened->findings = (struct findings){add_finding, opened};
    opened->seal_timer = evtimer_new(setup->loop, on_seal_due, opened);
    opened->sync_timer = evtimer_new(setup->loop, on_sync_due, opened);
    opened->flush_soon = event_new(setup->loop, -1, 0, on_flush_soon, opened);
    opened->tally_timer = evtimer_new(setup->loop, write_tallies, opened);
    record_text(&opened->identity, "sandbox", setup->sandbox);
    record_text(&opened->identity, "run", setup->run);
    if (!opened->flush_soon || !opened->tally_timer || !opened->seal_timer || !opened->sync_timer ||
        opened->identity.failed)
        return error_no_memory(err);
    TRY(seal_key_of_host(setup->config->key_file, true, &opened->key, err));
    if (!opened->key.private)
        return error_usage(err, "audit.key_file is a public key; name the private one");
    logs_expire(setup->config);
    TRY(open_file(opened, err));
    *log = MOVE(opened);
    return RESULT_OK;
}

const struct audit_counts *audit_counts(const struct audit_log *log)
{
    return &log->counts;
}

const char *audit_path(const struct audit_log *log)
{
    return log->path;
}

bool audit_keep_tls_advice(struct audit_log *log, const char *text)
{
    return tls_advice_add(&log->tls_advice, text);
}

void audit_print_summary(const struct audit_log *log)
{
    tls_advice_print(&log->tls_advice);
    summary_print(&log->summary, log->path ? log->setup.run : NULL);
}

void audit_close(struct audit_log *log)
{
    if (!log)
        return;
    if (log->flush_soon)
        event_free(log->flush_soon);
    if (log->tally_timer)
        event_free(log->tally_timer);
    if (log->seal_timer)
        event_free(log->seal_timer);
    if (log->sync_timer)
        event_free(log->sync_timer);
    for (enum flood_kind kind = 0; kind < FLOOD_KINDS; kind++)
        flood_free(&log->floods[kind]);
    findings_free(&log->findings);
    seal_key_free(&log->key);
    summary_free(&log->summary);
    tls_advice_free(&log->tls_advice);
    chain_close(&log->chain);
    buffer_free(&log->identity);
    arena_free(&log->arena);
    free(log);
}
