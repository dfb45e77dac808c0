/* OTLP's logs over HTTP, in its JSON encoding. */
#include <curl/curl.h>

#include "audit/export/formats.h"
#include "audit/ship/transport.h"
#include "base/text.h"
#include "netd/upstream/outbound.h"

#define OPENING                                                                               \
    "{\"resourceLogs\":[{\"resource\":{\"attributes\":[{\"key\":\"service.name\",\"value\":{" \
    "\"stringValue\":\"keyweir\"}}]},\"scopeLogs\":[{\"scope\":{\"name\":\"keyweir\"},"       \
    "\"logRecords\":["
#define CLOSING "]}]}]}"

enum {
    REPLY_KEPT_MAX = 65536,
    STATUS_BAD_REQUEST = 400,
    STATUS_TOO_LARGE = 413,
};

/* OTLP's `severityNumber`. */
enum {
    SEVERITY_NUMBER_INFO = 9,
    SEVERITY_NUMBER_INFO2 = 10,
    SEVERITY_NUMBER_WARN = 13,
    SEVERITY_NUMBER_ERROR = 17,
};

DEFINE_OWNED(CURL, curl_easy_cleanup)
DEFINE_OWNED(struct curl_slist, curl_slist_free_all)

static void add_attribute(json_t *record, const char *key, const char *text)
{
    if (text)
        json_array_append_new(
            json_object_get(record, "attributes"),
            json_pack("{s:s+, s:{s:s}}", "key", "keyweir.", key, "value", "stringValue", text));
}

static void add_to_batch(struct buffer *batch, const struct entry *entry, const char *text)
{
    static const char *const keys[] = {"event", "sandbox", "run", "verdict", "host", NULL};
    static const int severities[] = {[OCSF_INFORMATIONAL] = SEVERITY_NUMBER_INFO,
                                     [OCSF_LOW] = SEVERITY_NUMBER_INFO2,
                                     [OCSF_MEDIUM] = SEVERITY_NUMBER_WARN,
                                     [OCSF_HIGH] = SEVERITY_NUMBER_ERROR};
    json_auto_t *record =
        json_pack("{s:o, s:i, s:{s:s}, s:[]}", "timeUnixNano",
                  json_sprintf("%lld000000", entry_time_ms(entry)), "severityNumber",
                  severities[entry_severity(entry)], "body", "stringValue", text, "attributes");

    TEXTS_FOREACH (key, keys)
        add_attribute(record, key, entry_text(entry, key));
    add_attribute(record, "reason_code", entry_reason_word(entry));

    AUTO_FREE char *json = json_dumps(record, JSON_COMPACT);

    batch->failed |= !json;
    buffer_add(batch, batch->len ? SPAN(",") : SPAN(""));
    buffer_add(batch, span_of(json));
}

static int set_mark(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context, (void)purpose;
    return outbound_adopt(fd) ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static size_t keep_reply(char *bytes, size_t one, size_t len, void *context)
{
    struct buffer *reply = context;

    (void)one;
    buffer_add(reply, span_bytes(bytes, reply->len < REPLY_KEPT_MAX ? len : 0));
    return len;
}

/* OTLP forbids sending rejected records again, so they are only reported. */
static void report_rejected(struct sink_route *route, struct buffer *reply)
{
    json_auto_t *answer = json_loads(buffer_text(reply), 0, NULL);
    const json_t *count =
        json_object_get(json_object_get(answer, "partialSuccess"), "rejectedLogRecords");

    if (json_integer_value(count) ||
        (json_is_string(count) && strcmp(json_string_value(count), "0") != 0)) {
        notice("%s has rejected some records for good; its own log says why", route->sink->text);
        route->has_rejected = true;
    }
}

static struct result deliver(struct sink_route *route, struct span batch, struct error *err)
{
    const struct sink *sink = route->sink;
    CLEANUP(buffer_free) struct buffer url = {0};
    CLEANUP(buffer_free) struct buffer body = {0};
    CLEANUP(buffer_free) struct buffer addresses = {0};
    CLEANUP(buffer_free) struct buffer reply = {0};
    long status = 0;

    buffer_printf(&url, "%s://", sink->has_tls ? "https" : "http");
    text_as_host(&url, destination_host(&sink->destination).text);
    buffer_printf(&url, ":%u%s", sink->destination.port, sink->path);
    buffer_printf(&body, OPENING "%.*s" CLOSING, SPAN_FORMAT(batch));
    for (size_t i = 0; i < route->addresses.count; i++) {
        buffer_printf(&addresses, i ? "," : "*:%u:", sink->destination.port);
        text_as_host(&addresses, address_text(route->addresses.addresses[i]).text);
    }

    OWNED(curl_slist_free_all)
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    OWNED(curl_slist_free_all)
    struct curl_slist *resolved = curl_slist_append(NULL, buffer_text(&addresses));
    OWNED(curl_easy_cleanup) CURL *curl = curl_easy_init();

    if (!curl || !headers || !resolved || body.failed)
        return error_no_memory(err);
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&url));
    curl_easy_setopt(curl, CURLOPT_RESOLVE, resolved);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_text(&body));
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                     (&(struct curl_blob){.data = (void *)route->roots.data,
                                          .len = route->roots.len,
                                          .flags = CURL_BLOB_COPY}));
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, set_mark);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "keyweir/" KEYWEIR_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)SINK_TIMEOUT_S);

    CURLcode outcome = curl_easy_perform(curl);

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    /* Some servers answer a request that is too large with 400, or hang up before they have read
     * it. */
    route->may_be_too_large = status == STATUS_TOO_LARGE || status == STATUS_BAD_REQUEST ||
                              (!status && outcome == CURLE_SEND_ERROR);
    if (outcome != CURLE_OK)
        return error_set(err, "%s", curl_easy_strerror(outcome));
    report_rejected(route, &reply);
    return status / 100 == 2 ? RESULT_OK
                             : error_set(err, "it answered with the status %ld", status);
}

const struct sink_transport otlp_transport = {.add = add_to_batch, .deliver = deliver};
