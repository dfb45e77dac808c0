/* Builds and sends the audit records of a stream. */
#include "base/clock.h"
#include "tls-mitm/http/session.h"
#include "vault/exposure.h"

/* A record that must be written before its stream goes on. */
struct blocking_record {
    struct session *session;
    struct waiter waiter;
    bool written;
};

/* A query item without '=' is dropped, because it may be a value too. */
static const char *without_query_values(struct arena *arena, struct span target)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    struct span query = span_first(target, EVENT_TEXT_MAX);
    struct span before_query = span_split(&query, '?');
    const char *separator = "?";

    if (query.len == 0)
        return arena_string(arena, before_query);
    buffer_add(&path, before_query);
    while (query.len) {
        struct span pair = span_split(&query, '&');

        if (!span_find(pair, SPAN("=")))
            continue;
        buffer_add(&path, span_of(separator));
        buffer_add(&path, span_split(&pair, '='));
        buffer_add(&path, SPAN("="));
        separator = "&";
    }
    return arena_string(arena, buffer_span(&path));
}

struct audit_event stream_event_in(const struct stream *stream, enum event_kind kind,
                                   struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer masked = {0};
    struct audit_event event = connection_event(stream->connection, kind);
    const struct head *head = &stream->request.head;
    struct span target = stream->target.len ? stream->target : head->target;

    event.method = arena_string(arena, span_first(head->method, EVENT_TEXT_MAX));
    /* netd masks every record too. But removing the query's values could cut a secret that contains
     * '=' or '&', and netd would not recognise the remainder. */
    event.path = without_query_values(
        arena, exposure_mask(&stream->connection->proxy->leases, target, &masked));
    return event;
}

struct audit_event stream_event(struct stream *stream, enum event_kind kind)
{
    return stream_event_in(stream, kind, &stream->arena);
}

void stream_note_secret(struct stream *stream, const char *name)
{
    if (stream->secret_count < EVENT_SECRETS_MAX)
        stream->secrets[stream->secret_count++] = name;
}

void stream_record(struct stream *stream)
{
    struct audit_event event = stream_event(stream, EVENT_HTTP);

    event.has_verdict = true;
    event.verdict = stream->denied ? VERDICT_DENY : stream->decision.verdict;
    event.rule = stream->rule;
    event.reason = stream->reason;
    if (stream->answered || stream->response.received != PROGRESS_NONE)
        event.status = (uint16_t)stream->response.head.status;
    event.sent = stream->request.bytes_sent;
    event.received = stream->answered ? 0 : stream->response.bytes_sent;
    event.ms = clock_ms() - stream->started_ms;
    /* A secret counts as used only if the request was sent. */
    event.secret_count = stream->attempts ? stream->secret_count : 0;
    memcpy(event.secrets, stream->secrets, sizeof event.secrets);
    uplink_record(&stream->connection->proxy->uplink, &event);
}

static void on_written(const struct message *answer, int socket, void *context)
{
    struct blocking_record *record = context;
    struct connection *connection = record->session->connection;

    (void)answer;
    fd_close(&socket);
    uplink_forget(&connection->proxy->uplink, &record->waiter);
    record->written = true;
    record->session->unwritten_count--;
    connection_advance(connection);
}

enum blocking_record_state stream_blocking_record_state(const struct stream *stream,
                                                        struct span key)
{
    const struct blocking_record *record = table_get(&stream->session->blocking_records, key);

    return !record           ? BLOCKING_RECORD_NONE
           : record->written ? BLOCKING_RECORD_WRITTEN
                             : BLOCKING_RECORD_SENT;
}

void stream_send_blocking_record(struct stream *stream, struct span key,
                                 const struct audit_event *event)
{
    struct session *session = stream->session;
    struct blocking_record *record = calloc(1, sizeof *record);

    if (record) {
        *record = (struct blocking_record){.session = session,
                                           .waiter = {.answered = on_written, .context = record}};
        if (!stream->arena.failed &&
            !result_failed(table_put(&session->blocking_records, key, record)) &&
            !result_failed(uplink_ask(&stream->connection->proxy->uplink,
                                      (struct message){.type = MESSAGE_RECORD, .record = *event},
                                      &record->waiter))) {
            session->unwritten_count++;
            return;
        }
    }
    table_remove(&session->blocking_records, key);
    free(record);
    stream_fail(stream, reason_of(REASON_GATE_NO_MEMORY));
}

static void blocking_record_free(void *value)
{
    struct blocking_record *record = value;

    uplink_forget(&record->session->connection->proxy->uplink, &record->waiter);
    free(record);
}

void blocking_records_free(struct session *session)
{
    table_clear(&session->blocking_records, blocking_record_free);
}
