#include "audit/log.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <time.h>

#include "audit/chain.h"
#include "audit/record.h"
#include "audit/summary.h"
#include "base/clock.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    REFUSALS_BURST = 2000,
    REFUSALS_PER_SECOND = 100,
    TALLIES_MAX = 64,
};

/* Like refusals that came too fast to be written one by one. */
struct tally {
    enum event_kind kind;
    uint64_t count;
    struct buffer fields;
};

struct audit_log {
    struct arena arena;
    struct audit_setup setup;
    const char *path;
    struct buffer identity; /* the fields that every record has alike */
    struct chain chain;
    uint64_t seq;
    time_t second;
    char second_text[sizeof "2000-01-01T00:00:00"];
    struct event *flush_soon;
    struct event *tally_timer;
    uint64_t refusal_credit; /* in thousandths */
    uint64_t credited_ms;
    struct table tallies;
    struct summary summary;
    struct audit_counts counts;
    bool broken;
    struct error breakage;
};

static struct buffer *begin_record(struct audit_log *log, enum event_kind kind)
{
    struct buffer *out = &log->chain.pending;
    struct timespec now;
    struct tm calendar;

    if (out->len == 0)
        event_active(log->flush_soon, EV_TIMEOUT, 0);
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != log->second && gmtime_r(&now.tv_sec, &calendar))
        strftime(log->second_text, sizeof log->second_text, "%Y-%m-%dT%H:%M:%S", &calendar);
    log->second = now.tv_sec;
    buffer_printf(out, "{\"v\":1,\"seq\":%llu,\"time\":\"%s.%03ldZ\"",
                  (unsigned long long)++log->seq, log->second_text, now.tv_nsec / 1000000);
    buffer_add(out, buffer_span(&log->identity));
    record_text(out, "event", event_kind_text(kind));
    return out;
}

struct result audit_flush(struct audit_log *log, struct error *err)
{
    if (!log->broken && (log->chain.pending.len || log->chain.pending.failed))
        log->broken = result_failed(chain_write(&log->chain, &log->breakage));
    if (log->broken)
        *err = log->breakage;
    return result_from(!log->broken);
}

static void on_flush_soon(evutil_socket_t fd, short what, void *context)
{
    struct audit_log *log = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(audit_flush(log, &err)) && log->setup.failed)
        MOVE(log->setup.failed)(&err, log->setup.context);
}

static void write_tally(void *value, void *context)
{
    struct tally *tally = value;
    struct audit_log *log = context;
    struct buffer *out = begin_record(log, tally->kind);

    buffer_add(out, buffer_span(&tally->fields));
    record_number(out, "count", tally->count);
    chain_end_line(&log->chain);
}

static void tally_free(void *value)
{
    buffer_free(&((struct tally *)value)->fields);
    free(value);
}

static void write_tallies(evutil_socket_t fd, short what, void *context)
{
    struct audit_log *log = context;

    (void)fd, (void)what;
    table_each(&log->tallies, write_tally, log);
    table_clear(&log->tallies, tally_free);
}

static struct tally *tally_for(struct audit_log *log, const struct audit_event *like, size_t max)
{
    CLEANUP(buffer_free) struct buffer key = {0};

    buffer_add_number(&key, like->kind, 1);
    record_event_fields(&key, like);

    struct tally *tally = table_get(&log->tallies, buffer_span(&key));

    if (tally || key.failed || log->tallies.count >= max || !(tally = calloc(1, sizeof *tally)))
        return tally;
    tally->kind = like->kind;
    buffer_add(&tally->fields, span_after(buffer_span(&key), 1));
    if (result_failed(table_put(&log->tallies, buffer_span(&key), tally)))
        tally_free(MOVE(tally));
    return tally;
}

static bool count_refusal(struct audit_log *log, const struct audit_event *event)
{
    struct audit_event like = *event;

    like.conn = like.ms = like.sent = like.received = 0;

    struct tally *tally = tally_for(log, &like, TALLIES_MAX);

    like = (struct audit_event){.kind = event->kind,
                                .has_verdict = true,
                                .reason = "refusals of many kinds, too fast to list"};
    if (!tally && !(tally = tally_for(log, &like, SIZE_MAX)))
        return false;
    tally->count++;
    if (!evtimer_pending(log->tally_timer, NULL))
        evtimer_add(log->tally_timer, &(struct timeval){.tv_usec = 900000});
    return true;
}

static bool refusals_are_flooding(struct audit_log *log)
{
    uint64_t now = clock_ms();

    log->refusal_credit += (now - log->credited_ms) * REFUSALS_PER_SECOND;
    log->credited_ms = now;
    if (log->refusal_credit > REFUSALS_BURST * 1000ULL)
        log->refusal_credit = REFUSALS_BURST * 1000ULL;
    if (log->refusal_credit < 1000)
        return true;
    log->refusal_credit -= 1000;
    return false;
}

void audit_add(struct audit_log *log, const struct audit_event *event)
{
    bool is_denied = event->has_verdict && event->verdict == VERDICT_DENY;

    if (log->broken)
        return;
    log->counts.events[event->kind][event->has_verdict ? event->verdict : VERDICT_OBSERVE + 1]++;
    log->counts.sent += event->kind == EVENT_CLOSE ? event->sent : 0;
    log->counts.received += event->kind == EVENT_CLOSE ? event->received : 0;
    if (is_denied || (event->has_verdict && event->verdict == VERDICT_OBSERVE &&
                      (event->kind == EVENT_CONNECT || event->kind == EVENT_HTTP)))
        summary_add(&log->summary, event);
    /* A denial after bytes have gone out is a connection's only account of them. */
    if (is_denied && event->kind != EVENT_CLOSE && event->sent == 0 && refusals_are_flooding(log) &&
        count_refusal(log, event))
        return;
    record_event_fields(begin_record(log, event->kind), event);
    chain_end_line(&log->chain);
}

static void record_context(struct audit_log *log, const struct policy *policy)
{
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
    record_map(out, "labels", log->setup.labels);
    policy_encode(policy, &encoded);
    SHA256((const uint8_t *)encoded.data, encoded.len, digest);
    name.len = 0;
    buffer_printf(&name, "sha256:");
    text_as_hex(&name, span_bytes(digest, sizeof digest));
    record_text(out, "policy", buffer_text(&name));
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
    record_text(out, "reason", refusal);
    record_context(log, policy);
    chain_end_line(&log->chain);
    return audit_flush(log, err);
}

struct result audit_stop(struct audit_log *log, int exit_status, const char *reason,
                         struct error *err)
{
    write_tallies(-1, 0, log);

    struct buffer *out = begin_record(log, EVENT_STOP);

    record_text(out, "reason", reason);
    record_number(out, "exit", (uint64_t)exit_status);
    chain_end_line(&log->chain);
    return audit_flush(log, err);
}

/* The folder of logs gets a link to one that lies elsewhere, so that its ID finds it. */
static struct result open_file(struct audit_log *log, struct error *err)
{
    const char *file = log->setup.file;
    struct path logs;

    if (file && strcmp(file, "-") == 0)
        return chain_open(&log->chain, NULL, err);
    TRY(folder_ensure(FOLDER_STATE, LOGS_FOLDER, &logs, err));
    log->path = file ? arena_printf(&log->arena, "%s", file)
                     : arena_printf(&log->arena, "%s/%s" LOG_ENDING, logs.text, log->setup.run);
    TRY(chain_open(&log->chain, log->path, err));

    AUTO_FREE char *absolute = realpath(log->path, NULL);
    const char *link = arena_printf(&log->arena, "%s/%s" LINK_ENDING, logs.text, log->setup.run);

    log->path = absolute ? arena_printf(&log->arena, "%s", absolute) : NULL;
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
    opened->refusal_credit = REFUSALS_BURST * 1000ULL;
    opened->flush_soon = event_new(setup->loop, -1, 0, on_flush_soon, opened);
    opened->tally_timer = evtimer_new(setup->loop, write_tallies, opened);
    record_text(&opened->identity, "sandbox", setup->sandbox);
    record_text(&opened->identity, "run", setup->run);
    if (!opened->flush_soon || !opened->tally_timer || opened->identity.failed)
        return error_no_memory(err);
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

void audit_print_summary(const struct audit_log *log)
{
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
    table_clear(&log->tallies, tally_free);
    summary_free(&log->summary);
    chain_close(&log->chain);
    buffer_free(&log->identity);
    arena_free(&log->arena);
    free(log);
}
