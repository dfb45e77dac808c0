/* Maps a record to an OCSF event. A field that has no place in the event's class goes under
 * `unmapped`, so nothing is lost. */
#include "audit/export/formats.h"
#include "audit/reading/describe.h"
#include "base/text.h"
#include "base/texts.h"

enum ocsf_class {
    BASE_EVENT = 0,
    PROCESS_ACTIVITY = 1007,
    DETECTION_FINDING = 2004,
    NETWORK_ACTIVITY = 4001,
    HTTP_ACTIVITY = 4002,
    DNS_ACTIVITY = 4003,
};

/* The values of `activity_id`. Each class has its own. */
enum {
    NETWORK_OPEN = 1,
    NETWORK_CLOSE = 2,
    NETWORK_RESET = 3,
    NETWORK_REFUSE = 5,
    DNS_TRAFFIC = 6, /* a query together with its answer */
    FINDING_CREATE = 1,
    PROCESS_LAUNCH = 1,
    PROCESS_TERMINATE = 2,
    ACTIVITY_OTHER = 99,
};

enum {
    DIRECTION_INBOUND = 1,
    DIRECTION_OUTBOUND = 2,
    RCODE_NXDOMAIN = 3,
};

struct ocsf_mapping {
    const struct entry *entry;
    json_t *event;
    json_t *unmapped;
    enum ocsf_class class;
    int activity;
    struct arena arena;
};

/* Removes a field from `unmapped`, and returns a new reference to it. NULL if the record lacks
 * it. */
static json_t *take_field(struct ocsf_mapping *mapping, const char *key)
{
    json_object_del(mapping->unmapped, key);
    return json_incref(json_object_get(mapping->entry->record, key));
}

static void set_field(struct ocsf_mapping *mapping, const char *key, json_t *value)
{
    json_object_set_new(mapping->event, key, value);
}

static json_t *remote_endpoint(struct ocsf_mapping *mapping)
{
    if (!entry_host(mapping->entry))
        return NULL;
    return json_pack("{s:o*, s:o*, s:o*}", "hostname", take_field(mapping, "host"), "ip",
                     take_field(mapping, "ip"), "port", take_field(mapping, "port"));
}

static json_t *sandbox_endpoint(const struct ocsf_mapping *mapping)
{
    return json_pack("{s:s*, s:s*}", "name", entry_text(mapping->entry, "sandbox"), "uid",
                     entry_text(mapping->entry, "run"));
}

static const char *uid_of(struct ocsf_mapping *mapping, const char *key)
{
    const char *run = entry_text(mapping->entry, "run");

    return entry_number(mapping->entry, key)
               ? arena_printf(&mapping->arena, "%s/%lld", run ? run : "",
                              entry_number(mapping->entry, key))
               : NULL;
}

/* Takes over `remote`, which may be NULL. */
static void map_connection(struct ocsf_mapping *mapping, json_t *remote)
{
    const struct entry *entry = mapping->entry;
    bool is_inbound = entry_has(entry, "direction", "in");

    set_field(mapping, is_inbound ? "dst_endpoint" : "src_endpoint", sandbox_endpoint(mapping));
    set_field(mapping, is_inbound ? "src_endpoint" : "dst_endpoint", remote);
    set_field(mapping, "connection_info",
              json_pack("{s:i, s:o*, s:s*}", "direction_id",
                        is_inbound ? DIRECTION_INBOUND : DIRECTION_OUTBOUND, "protocol_name",
                        take_field(mapping, "proto"), "uid", uid_of(mapping, "conn")));
    if (json_object_get(entry->record, "sent"))
        set_field(mapping, "traffic",
                  json_pack("{s:o*, s:o*, s:I}", "bytes_out",
                            take_field(mapping, is_inbound ? "received" : "sent"), "bytes_in",
                            take_field(mapping, is_inbound ? "sent" : "received"), "bytes",
                            entry_number(entry, "sent") + entry_number(entry, "received")));
}

static void map_network(struct ocsf_mapping *mapping)
{
    bool is_denied = entry_has(mapping->entry, "verdict", "deny");

    mapping->class = NETWORK_ACTIVITY;
    if (entry_has(mapping->entry, "event", "close"))
        mapping->activity = is_denied ? NETWORK_RESET : NETWORK_CLOSE;
    else
        mapping->activity = is_denied ? NETWORK_REFUSE : NETWORK_OPEN;
    map_connection(mapping, remote_endpoint(mapping));
}

static void map_http(struct ocsf_mapping *mapping)
{
    /* In the order of their `activity_id`, which starts at 1. */
    static const char *const methods[] = {"CONNECT", "DELETE", "GET",   "HEAD", "OPTIONS",
                                          "POST",    "PUT",    "TRACE", "PATCH"};
    const struct entry *entry = mapping->entry;

    mapping->class = HTTP_ACTIVITY;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        mapping->activity = entry_has(entry, "method", methods[i]) ? (int)i + 1 : mapping->activity;

    json_t *url = !entry_text(entry, "path")
                      ? NULL
                      : json_pack("{s:o, s:s, s:s*}", "path", take_field(mapping, "path"), "scheme",
                                  entry_is_true(entry, "inspected") ? "https" : "http", "hostname",
                                  entry_text(entry, "host"));

    set_field(mapping, "http_request",
              json_pack("{s:o*, s:o*}", "http_method",
                        mapping->activity == ACTIVITY_OTHER ? NULL : take_field(mapping, "method"),
                        "url", url));
    if (entry_number(entry, "status"))
        set_field(mapping, "http_response",
                  json_pack("{s:o}", "code", take_field(mapping, "status")));
    map_connection(mapping, remote_endpoint(mapping));
}

static void map_dns(struct ocsf_mapping *mapping)
{
    json_auto_t *addresses = take_field(mapping, "answers");
    json_t *answers = addresses ? json_array() : NULL;

    mapping->class = DNS_ACTIVITY;
    mapping->activity = DNS_TRAFFIC;
    if (entry_text(mapping->entry, "host"))
        set_field(mapping, "query",
                  json_pack("{s:o, s:o*}", "hostname", take_field(mapping, "host"), "type",
                            take_field(mapping, "qtype")));
    for (size_t i = 0; i < json_array_size(addresses); i++)
        json_array_append_new(answers, json_pack("{s:O}", "rdata", json_array_get(addresses, i)));
    set_field(mapping, "answers", answers);
    if (entry_has(mapping->entry, "verdict", "deny"))
        set_field(mapping, "rcode_id", json_integer(RCODE_NXDOMAIN));
    map_connection(mapping, NULL);
}

static void map_finding(struct ocsf_mapping *mapping)
{
    const struct entry *entry = mapping->entry;

    mapping->class = DETECTION_FINDING;
    mapping->activity = FINDING_CREATE;
    set_field(mapping, "is_alert", json_true());
    set_field(mapping, "finding_info",
              json_pack("{s:s?, s:s*, s:s*, s:[o*]}", "uid", uid_of(mapping, "seq"), "title",
                        entry_text(entry, "kind"), "desc", entry_text(entry, "reason"), "types",
                        take_field(mapping, "kind")));
    set_field(mapping, "evidences",
              json_pack("[{s:o, s:o*, s:{s:o*}}]", "src_endpoint", sandbox_endpoint(mapping),
                        "dst_endpoint", remote_endpoint(mapping), "data", "refs",
                        take_field(mapping, "refs")));
}

static void map_process(struct ocsf_mapping *mapping)
{
    const json_t *argv = json_object_get(mapping->entry->record, "argv");
    CLEANUP(buffer_free) struct buffer line = {0};

    for (size_t i = 0; i < json_array_size(argv); i++) {
        buffer_add(&line, i ? SPAN(" ") : SPAN(""));
        text_for_shell(&line, span_of(json_string_value(json_array_get(argv, i))));
    }
    mapping->class = PROCESS_ACTIVITY;
    mapping->activity =
        json_object_get(mapping->entry->record, "exit") ? PROCESS_TERMINATE : PROCESS_LAUNCH;
    set_field(mapping, "process",
              json_pack("{s:s?, s:O*, s:s}", "uid", uid_of(mapping, "seq"), "name",
                        json_array_get(argv, 0), "cmd_line", buffer_text(&line)));
    set_field(mapping, "exit_code", take_field(mapping, "exit"));
}

static void map_verdict(struct ocsf_mapping *mapping)
{
    static const struct {
        const char *verdict;
        int action;
        int disposition;
    } pairs[] = {
        {.verdict = "allow", .action = 1, .disposition = 1},
        {.verdict = "deny", .action = 2, .disposition = 2},
        {.verdict = "observe", .action = 3, .disposition = 17},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (entry_has(mapping->entry, "verdict", pairs[i].verdict)) {
            set_field(mapping, "action_id", json_integer(pairs[i].action));
            set_field(mapping, "disposition_id", json_integer(pairs[i].disposition));
        }
    if (entry_text(mapping->entry, "rule"))
        set_field(mapping, "firewall_rule",
                  json_pack("{s:o}", "name", take_field(mapping, "rule")));
}

enum ocsf_severity entry_severity(const struct entry *entry)
{
    if (entry_has(entry, "event", "finding"))
        return entry_has(entry, "severity", "high")     ? OCSF_HIGH
               : entry_has(entry, "severity", "medium") ? OCSF_MEDIUM
                                                        : OCSF_LOW;
    return entry_has(entry, "verdict", "deny") ? OCSF_LOW : OCSF_INFORMATIONAL;
}

static void map_common(struct ocsf_mapping *mapping)
{
    const struct entry *entry = mapping->entry;
    const json_t *user = json_object_get(mapping->unmapped, "user");
    const json_t *node = json_object_get(mapping->unmapped, "node");
    CLEANUP(buffer_free) struct buffer message = {0};

    entry_describe(entry, &message);
    json_object_update_new(
        mapping->event,
        json_pack("{s:i, s:i, s:i, s:i, s:s*, s:I, s:i, s:s, s:o*, s:o*, s:o*, s:{s:s, s:{s:s, "
                  "s:s, s:s}, s:[ss], s:s*, s:s*, s:I, s:O*}, s:{s:s, s:o*}, s:{s:i, s:O*, s:s*}}",
                  "class_uid", mapping->class, "category_uid", mapping->class / 1000, "activity_id",
                  mapping->activity, "type_uid", mapping->class * 100 + mapping->activity,
                  "activity_name",
                  mapping->activity == ACTIVITY_OTHER ? entry_text(entry, "event") : NULL, "time",
                  entry_time_ms(entry), "severity_id", entry_severity(entry), "message",
                  buffer_text(&message), "status_detail", take_field(mapping, "reason"), "duration",
                  take_field(mapping, "ms"), "count", take_field(mapping, "count"), "metadata",
                  "version", "1.8.0", "product", "name", "keyweir", "vendor_name", "keyweir",
                  "version", KEYWEIR_VERSION, "profiles", "security_control", "host", "uid",
                  entry_text(entry, "prev")
                      ? arena_printf(&mapping->arena, "%s/%.16s",
                                     uid_of(mapping, "seq") ? uid_of(mapping, "seq") : "",
                                     entry_text(entry, "prev"))
                      : NULL,
                  "correlation_uid", entry_text(entry, "run"), "sequence",
                  entry_number(entry, "seq"), "tenant_uid",
                  json_object_get(mapping->unmapped, "tenant"), "actor", "app_name", "keyweir",
                  "user", user ? json_pack("{s:O}", "name", user) : NULL, "device", "type_id", 0,
                  "hostname", node, "name", node ? NULL : "unknown"));
}

static void map_reason_code(struct ocsf_mapping *mapping)
{
    const char *word = entry_reason_word(mapping->entry);

    json_object_del(mapping->unmapped, "reason_code");
    if (word)
        set_field(mapping, "status_code", json_string(word));
}

json_t *ocsf_event(const struct entry *entry)
{
    static const char *const network_events[] = {"connect", "close", "packet", NULL};
    struct ocsf_mapping mapping = {.entry = entry,
                                   .event = json_object(),
                                   .unmapped = entry_with_context(entry),
                                   .class = BASE_EVENT,
                                   .activity = ACTIVITY_OTHER};

    if (texts_contain(network_events, span_of(entry_text(entry, "event"))))
        map_network(&mapping);
    else if (entry_has(entry, "event", "http"))
        map_http(&mapping);
    else if (entry_has(entry, "event", "dns"))
        map_dns(&mapping);
    else if (entry_has(entry, "event", "finding"))
        map_finding(&mapping);
    else if (entry_has(entry, "event", "exec"))
        map_process(&mapping);
    map_verdict(&mapping);
    map_common(&mapping);
    map_reason_code(&mapping);
    arena_free(&mapping.arena);
    if (json_object_set_new(mapping.event, "unmapped", mapping.unmapped) < 0 ||
        !json_object_get(mapping.event, "metadata"))
        json_decref(MOVE(mapping.event));
    return mapping.event;
}
