/* keyweir-ship: sends logs to one sink, from where that has got to. request.h has its input. */
#include <poll.h>
#include <signal.h>

#include "audit/export/formats.h"
#include "audit/ship/request.h"
#include "audit/ship/transport.h"
#include "audit/sink_progress.h"
#include "base/file.h"
#include "base/nvlist.h"
#include "netd/upstream/outbound.h"

enum {
    REQUEST_SIZE_MAX = 64 << 20,
    BATCH_SIZE = 512 << 10,
    BATCH_RECORDS_MAX = 4096,
    SMALL_BATCH_SIZE = 8 << 10, /* a batch this small is not refused for its size */
    SMALL_FIELD_SIZE = 1024,
    PAUSE_MS = 500,
    PAUSE_MAX_MS = 8000,
};

struct shipper {
    struct arena arena;
    struct buffer request;
    struct sink sink;
    struct host_config config; /* only its resolvers */
    struct sink_route route;
    struct event_base *loop;
    struct names *names;
    bool is_resolved;
    bool follows;
    const char **logs;
};

static void shipper_free(struct shipper *shipper)
{
    names_free(shipper->names);
    if (shipper->loop)
        event_base_free(shipper->loop);
    buffer_free(&shipper->request);
    arena_free(&shipper->arena);
}

static void read_resolvers(struct nv_reader *request, struct upstream *upstream)
{
    struct span resolver;

    for (struct nv_iterator each = nv_each(request, SHIP_RESOLVER);
         nv_next_bytes(&each, &resolver);)
        if (upstream->dns_count < COUNT_OF(upstream->dns) && resolver.len == sizeof *upstream->dns)
            memcpy(&upstream->dns[upstream->dns_count++], resolver.data, resolver.len);
        else
            nv_fail(request);
}

static struct result read_request(struct shipper *shipper, struct error *err)
{
    TRY(fd_read_all(STDIN_FILENO, "the request", REQUEST_SIZE_MAX, &shipper->request, err));

    struct nv_reader request = nv_read(buffer_span(&shipper->request));
    uint32_t mark = (uint32_t)nv_number(&request, SHIP_MARK, UINT32_MAX);
    const char *sink = nv_text(&request, SHIP_SINK);
    const char *resolver_files = nv_optional_text(&request, SHIP_RESOLVER_FILES);

    shipper->follows = nv_flag(&request, SHIP_FOLLOWS);
    shipper->logs = nv_texts(&request, SHIP_LOG, &shipper->arena);
    shipper->route =
        (struct sink_route){.sink = &shipper->sink, .roots = nv_bytes(&request, SHIP_ROOTS)};
    read_resolvers(&request, &shipper->config.upstream);
    if (shipper->arena.failed)
        return error_no_memory(err);
    if (request.failed)
        return error_usage(err, "keyweir-ship is started by keyweir; run 'keyweir audit ship'");
    if (mark && !outbound_start_marking(mark))
        return error_errno(err, "cannot mark the sockets to the sink");
    if (resolver_files)
        TRY(resolver_files_use_copies(resolver_files, err));
    TRY(sink_parse(sink, &shipper->arena, &shipper->sink, err));
    return (shipper->loop = event_base_new()) &&
                   (shipper->names =
                        names_new(shipper->loop, &shipper->config.upstream, resolver_files_stat))
               ? RESULT_OK
               : error_no_memory(err);
}

static void on_resolved(const struct resolution *resolution, void *context)
{
    struct shipper *shipper = context;

    shipper->route.addresses = *resolution;
    shipper->is_resolved = true;
}

static struct result resolve(struct shipper *shipper, struct error *err)
{
    struct host_text host = destination_host(&shipper->sink.destination);
    struct name_request request = {.resolved = on_resolved, .context = shipper};

    shipper->is_resolved = false;
    names_resolve(shipper->names, host.text, &request);
    while (!shipper->is_resolved)
        event_base_loop(shipper->loop, EVLOOP_ONCE);
    return shipper->route.addresses.count ? RESULT_OK : error_set(err, "its name has no address");
}

static const struct sink_transport *transport_of(const struct sink *sink)
{
    return sink->is_otlp ? &otlp_transport : &syslog_transport;
}

/* A copy of the record without its long fields. "omitted" lists their names. */
static json_t *without_long_fields(json_t *record)
{
    json_auto_t *shortened = json_object();
    json_auto_t *omitted = json_array();
    const char *key;
    json_t *value;

    json_object_foreach (record, key, value) {
        bool is_long =
            json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) > SMALL_FIELD_SIZE;

        if (is_long ? json_array_append_new(omitted, json_string(key)) < 0
                    : json_object_set(shortened, key, value) < 0)
            return NULL;
    }
    return json_object_set(shortened, "omitted", omitted) < 0 ? NULL : MOVE(shortened);
}

static void add_line(const struct sink *sink, struct span line, bool omits_long_fields,
                     json_t **start, struct buffer *batch)
{
    json_error_t fault;
    json_auto_t *record = json_loadb(line.data, line.len, 0, &fault);
    struct entry entry = {.record = record, .start = *start, .line = line};

    batch->failed |= !record && json_error_code(&fault) == json_error_out_of_memory;
    if (!json_is_object(record))
        return;
    if (entry_has(&entry, "event", "start")) {
        json_decref(*start);
        entry.start = *start = json_incref(record);
    }

    json_auto_t *shortened = omits_long_fields ? without_long_fields(record) : NULL;

    batch->failed |= omits_long_fields && !shortened;
    entry.record = shortened ? shortened : record;

    json_auto_t *formatted = sink->wants_ocsf ? ocsf_event(&entry) : entry_with_context(&entry);
    AUTO_FREE char *text = json_dumps(formatted, JSON_COMPACT | JSON_ENSURE_ASCII);

    batch->failed |= !text;
    if (text)
        transport_of(sink)->add(batch, &entry, text);
}

/* Sends the records that the sink lacks. A batch that is too large for the sink is halved, down
 * to one record. That record is then sent without its long fields, because it would otherwise block
 * all later records. */
static struct result catch_up(struct shipper *shipper, const char *log,
                              struct sink_progress *progress, struct error *err)
{
    CLEANUP(log_lines_close) struct log_lines lines = {.log = log, .position = progress->position};
    struct sink_route *route = &shipper->route;
    size_t records_max = BATCH_RECORDS_MAX;
    struct span line = SPAN("");
    bool omits_long_fields = false;

    while (line.data) {
        CLEANUP(buffer_free) struct buffer batch = {0};
        json_auto_t *start = json_incref(progress->start);
        size_t count = 0;

        while (batch.len < BATCH_SIZE && count < records_max && !batch.failed && line.data) {
            TRY(log_lines_next(&lines, &line, err));
            if (line.data)
                add_line(&shipper->sink, line, omits_long_fields, &start, &batch);
            count += line.data && batch.len;
        }
        if (batch.failed)
            return error_no_memory(err);
        if (batch.len == 0)
            break;
        TRY(resolve(shipper, err));
        route->may_be_too_large = false;
        if (result_failed(transport_of(&shipper->sink)->deliver(route, buffer_span(&batch), err))) {
            if (!route->may_be_too_large || batch.len <= SMALL_BATCH_SIZE || omits_long_fields)
                return RESULT_FAILED;
            omits_long_fields = count == 1;
            records_max = (count + 1) / 2;
            log_lines_close(&lines);
            lines = (struct log_lines){.log = log, .position = progress->position};
            line = SPAN("");
            continue;
        }
        if (omits_long_fields)
            notice("a record of %s is too large for %s, which got it without its long fields; let "
                   "the server take larger ones",
                   log, shipper->sink.text);
        route->has_rejected |= omits_long_fields;
        omits_long_fields = false;
        records_max = records_max < BATCH_RECORDS_MAX ? 2 * records_max : records_max;
        json_decref(progress->start);
        progress->start = MOVE(start);
        progress->position = lines.position;
        TRY(progress_save(progress, err));
    }
    return RESULT_OK;
}

/* Sends new records until the run has ended and the sink has them all. The supervisor kills this
 * process if that takes too long after the run. */
static void follow(struct shipper *shipper, const char *log, struct sink_progress *progress)
{
    bool has_ended = false;
    bool was_down = false;

    for (int pause_ms = PAUSE_MS;;) {
        struct error err;
        bool is_down = result_failed(catch_up(shipper, log, progress, &err));

        if (has_ended && !is_down)
            return;
        if (is_down && !was_down)
            notice("%s: %s; its records wait in the log", shipper->sink.text, err.text);
        was_down = is_down;
        pause_ms = !is_down || has_ended         ? PAUSE_MS
                   : 2 * pause_ms < PAUSE_MAX_MS ? 2 * pause_ms
                                                 : PAUSE_MAX_MS;
        has_ended |= poll(&(struct pollfd){.fd = has_ended ? -1 : SHIP_FD_RUN, .events = POLLIN}, 1,
                          pause_ms) == 1;
    }
}

static struct result ship(struct shipper *shipper, const char *log, struct error *err)
{
    CLEANUP(progress_close) struct sink_progress progress = {.lock = -1};

    TRY(progress_open(log, shipper->sink.text, &progress, err));
    while (shipper->follows && progress.lock < 0 && usleep(PAUSE_MS * 1000) == 0)
        TRY(progress_open(log, shipper->sink.text, &progress, err));
    /* Without the lock, the shipper of a running sandbox is sending this log. */
    if (progress.lock >= 0 && !shipper->follows &&
        result_failed(catch_up(shipper, log, &progress, err)))
        return error_set(err, "%s: %s", shipper->sink.text, err->text);
    if (shipper->follows)
        follow(shipper, log, &progress);
    return RESULT_OK;
}

int main(void)
{
    CLEANUP(shipper_free) struct shipper shipper = {0};
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    if (result_failed(read_request(&shipper, &err)))
        return error_report(&err);
    TEXTS_FOREACH (log, shipper.logs)
        if (result_failed(ship(&shipper, log, &err)))
            return error_report(&err);
    return shipper.route.has_rejected ? SHIP_EXIT_REJECTED : EXIT_SUCCESS;
}
