/* Whatever has no place in a class goes under `unmapped`, so nothing is lost. */
#include "audit/export/formats.h"
#include "audit/reading/line.h"
#include "base/text.h"
#include "base/texts.h"

enum class {
    BASE_EVENT = 0,
    PROCESS_ACTIVITY = 1007,
    DETECTION_FINDING = 2004,
    NETWORK_ACTIVITY = 4001,
    HTTP_ACTIVITY = 4002,
    DNS_ACTIVITY = 4003,
};

enum {
    OTHER = 99,
    INBOUND = 1,
    OUTBOUND = 2,
    RCODE_NXDOMAIN = 3,
};

struct mapping {
    const struct entry *entry;
    json_t *event;
    json_t *rest;
    enum class class;
    int activity;
    struct arena arena;
};

/* A new reference to a field, which is then no longer among the rest. NULL if it is absent. */
static json_t *take(struct mapping *mapping, const char *key)
{
    json_object_del(mapping->rest, key);
    return json_incref(json_object_get(mapping->entry->record, key));
}

static void put(struct mapping *mapping, const char *key, json_t *value)
{
    json_object_set_new(mapping->event, key, value);
}

static json_t *remote_endpoint(struct mapping *mapping)
{
    if (!entry_host(mapping->entry))
        return NULL;
    return json_pack("{s:o*, s:o*, s:o*}", "hostname", take(mapping, "host"), "ip",
                     take(mapping, "ip"), "port", take(mapping, "port"));
}

static json_t *sandbox_endpoint(const struct mapping *mapping)
{
    return json_pack("{s:s*, s:s*}", "name", entry_text(mapping->entry, "sandbox"), "uid",
                     entry_text(mapping->entry, "run"));
}

static const char *uid_of(struct mapping *mapping, const char *key)
{
    const char *run = entry_text(mapping->entry, "run");

    return entry_number(mapping->entry, key)
               ? arena_printf(&mapping->arena, "%s/%lld", run ? run : "",
                              entry_number(mapping->entry, key))
               : NULL;
}

static void map_connection(struct mapping *mapping, bool has_remote)
{
    const struct entry *entry = mapping->entry;
    bool is_inbound = entry_says(entry, "direction", "in");

    put(mapping, is_inbound ? "dst_endpoint" : "src_endpoint", sandbox_endpoint(mapping));
    put(mapping, is_inbound ? "src_endpoint" : "dst_endpoint",
        has_remote ? remote_endpoint(mapping) : NULL);
    put(mapping, "connection_info",
        json_pack("{s:i, s:o*, s:s*}", "direction_id", is_inbound ? INBOUND : OUTBOUND,
                  "protocol_name", take(mapping, "proto"), "uid", uid_of(mapping, "conn")));
    if (json_object_get(entry->record, "sent"))
        put(mapping, "traffic",
            json_pack("{s:o*, s:o*, s:I}", "bytes_out",
                      take(mapping, is_inbound ? "received" : "sent"), "bytes_in",
                      take(mapping, is_inbound ? "sent" : "received"), "bytes",
                      entry_number(entry, "sent") + entry_number(entry, "received")));
}

static void map_network(struct mapping *mapping)
{
    bool is_denied = entry_says(mapping->entry, "verdict", "deny");

    mapping->class = NETWORK_ACTIVITY;
    if (entry_says(mapping->entry, "event", "close"))
        mapping->activity = is_denied ? 3 /* Reset */ : 2 /* Close */;
    else
        mapping->activity = is_denied ? 5 /* Refuse */ : 1 /* Open */;
    map_connection(mapping, true);
}

static void map_http(struct mapping *mapping)
{
    static const char *const methods[] = {"CONNECT", "DELETE", "GET",   "HEAD", "OPTIONS",
                                          "POST",    "PUT",    "TRACE", "PATCH"};
    const struct entry *entry = mapping->entry;

    mapping->class = HTTP_ACTIVITY;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        mapping->activity =
            entry_says(entry, "method", methods[i]) ? (int)i + 1 : mapping->activity;

    json_t *url =
        !entry_text(entry, "path")
            ? NULL
            : json_pack("{s:o, s:s, s:s*}", "path", take(mapping, "path"), "scheme",
                        json_is_true(json_object_get(entry->record, "inspected")) ? "https"
                                                                                  : "http",
                        "hostname", entry_text(entry, "host"));

    put(mapping, "http_request",
        json_pack("{s:o*, s:o*}", "http_method",
                  mapping->activity == OTHER ? NULL : take(mapping, "method"), "url", url));
    if (entry_number(entry, "status"))
        put(mapping, "http_response", json_pack("{s:o}", "code", take(mapping, "status")));
    map_connection(mapping, true);
}

static void map_dns(struct mapping *mapping)
{
    json_auto_t *addresses = take(mapping, "answers");
    json_t *answers = addresses ? json_array() : NULL;

    mapping->class = DNS_ACTIVITY;
    mapping->activity = 6; /* Traffic: the query and its answer */
    if (entry_text(mapping->entry, "host"))
        put(mapping, "query",
            json_pack("{s:o, s:o*}", "hostname", take(mapping, "host"), "type",
                      take(mapping, "qtype")));
    for (size_t i = 0; i < json_array_size(addresses); i++)
        json_array_append_new(answers, json_pack("{s:O}", "rdata", json_array_get(addresses, i)));
    put(mapping, "answers", answers);
    if (entry_says(mapping->entry, "verdict", "deny"))
        put(mapping, "rcode_id", json_integer(RCODE_NXDOMAIN));
    map_connection(mapping, false);
}

static void map_finding(struct mapping *mapping)
{
    const struct entry *entry = mapping->entry;

    mapping->class = DETECTION_FINDING;
    mapping->activity = 1; /* Create */
    put(mapping, "is_alert", json_true());
    put(mapping, "finding_info",
        json_pack("{s:s?, s:s*, s:s*, s:[o*]}", "uid", uid_of(mapping, "seq"), "title",
                  entry_text(entry, "kind"), "desc", entry_text(entry, "reason"), "types",
                  take(mapping, "kind")));
    put(mapping, "evidences",
        json_pack("[{s:o, s:o*, s:{s:o*}}]", "src_endpoint", sandbox_endpoint(mapping),
                  "dst_endpoint", remote_endpoint(mapping), "data", "refs", take(mapping, "refs")));
}

static void map_process(struct mapping *mapping)
{
    const json_t *argv = json_object_get(mapping->entry->record, "argv");
    CLEANUP(buffer_free) struct buffer line = {0};

    for (size_t i = 0; i < json_array_size(argv); i++) {
        buffer_add(&line, i ? SPAN(" ") : SPAN(""));
        text_for_shell(&line, span_of(json_string_value(json_array_get(argv, i))));
    }
    mapping->class = PROCESS_ACTIVITY;
    mapping->activity =
        json_object_get(mapping->entry->record, "exit") ? 2 /* Terminate */ : 1 /* Launch */;
    put(mapping, "process",
        json_pack("{s:s?, s:O*, s:s}", "uid", uid_of(mapping, "seq"), "name",
                  json_array_get(argv, 0), "cmd_line", buffer_text(&line)));
    put(mapping, "exit_code", take(mapping, "exit"));
}

static void map_verdict(struct mapping *mapping)
{
    static const struct {
        const char *verdict;
        int action;
        int disposition;
    } pairs[] = {{"allow", 1, 1}, {"deny", 2, 2}, {"observe", 3, 17}};

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (entry_says(mapping->entry, "verdict", pairs[i].verdict)) {
            put(mapping, "action_id", json_integer(pairs[i].action));
            put(mapping, "disposition_id", json_integer(pairs[i].disposition));
        }
    if (entry_text(mapping->entry, "rule"))
        put(mapping, "firewall_rule", json_pack("{s:o}", "name", take(mapping, "rule")));
}

int entry_severity(const struct entry *entry)
{
    if (entry_says(entry, "event", "finding"))
        return entry_says(entry, "severity", "high")     ? 4
               : entry_says(entry, "severity", "medium") ? 3
                                                         : 2;
    return entry_says(entry, "verdict", "deny") ? 2 : 1;
}

static void map_common(struct mapping *mapping)
{
    const struct entry *entry = mapping->entry;
    const json_t *user = json_object_get(mapping->rest, "user");
    const json_t *node = json_object_get(mapping->rest, "node");
    CLEANUP(buffer_free) struct buffer message = {0};

    line_describe(entry, &message);
    json_object_update_new(
        mapping->event,
        json_pack("{s:i, s:i, s:i, s:i, s:s*, s:I, s:i, s:s, s:o*, s:o*, s:o*, s:{s:s, s:{s:s, "
                  "s:s, s:s}, s:[ss], s:s*, s:s*, s:I, s:O*}, s:{s:s, s:o*}, s:{s:i, s:O*, s:s*}}",
                  "class_uid", mapping->class, "category_uid", mapping->class / 1000, "activity_id",
                  mapping->activity, "type_uid", mapping->class * 100 + mapping->activity,
                  "activity_name", mapping->activity == OTHER ? entry_text(entry, "event") : NULL,
                  "time", entry_time_ms(entry), "severity_id", entry_severity(entry), "message",
                  buffer_text(&message), "status_detail", take(mapping, "reason"), "duration",
                  take(mapping, "ms"), "count", take(mapping, "count"), "metadata", "version",
                  "1.8.0", "product", "name", "keyweir", "vendor_name", "keyweir", "version",
                  KEYWEIR_VERSION, "profiles", "security_control", "host", "uid",
                  entry_text(entry, "prev")
                      ? arena_printf(&mapping->arena, "%s/%.16s",
                                     uid_of(mapping, "seq") ? uid_of(mapping, "seq") : "",
                                     entry_text(entry, "prev"))
                      : NULL,
                  "correlation_uid", entry_text(entry, "run"), "sequence",
                  entry_number(entry, "seq"), "tenant_uid",
                  json_object_get(mapping->rest, "tenant"), "actor", "app_name", "keyweir", "user",
                  user ? json_pack("{s:O}", "name", user) : NULL, "device", "type_id", 0,
                  "hostname", node, "name", node ? NULL : "unknown"));
}

static void map_reason_code(struct mapping *mapping)
{
    const char *word = entry_reason_word(mapping->entry);

    json_object_del(mapping->rest, "reason_code");
    if (word)
        put(mapping, "status_code", json_string(word));
}

json_t *ocsf_event(const struct entry *entry)
{
    static const char *const of_network[] = {"connect", "close", "packet", NULL};
    struct mapping mapping = {entry, json_object(), entry_in_full(entry), BASE_EVENT, OTHER};

    if (texts_contain(of_network, span_of(entry_text(entry, "event"))))
        map_network(&mapping);
    else if (entry_says(entry, "event", "http"))
        map_http(&mapping);
    else if (entry_says(entry, "event", "dns"))
        map_dns(&mapping);
    else if (entry_says(entry, "event", "finding"))
        map_finding(&mapping);
    else if (entry_says(entry, "event", "exec"))
        map_process(&mapping);
    map_verdict(&mapping);
    map_common(&mapping);
    map_reason_code(&mapping);
    arena_free(&mapping.arena);
    if (json_object_set_new(mapping.event, "unmapped", mapping.rest) < 0 ||
        !json_object_get(mapping.event, "metadata"))
        json_decref(MOVE(mapping.event));
    return mapping.event;
}
