/* Reads the host's `audit`. */
#include "policy/files/sections.h"

enum {
    SINKS_MAX = 8,
    ROTATE_SIZE_MIN = 4096
};

static const struct sink_scheme {
    const char *name;
    bool is_otlp;
    bool has_tls;
    uint16_t port;
} schemes[] = {
    {.name = "syslog+tcp://", .is_otlp = false, .has_tls = false, .port = 514},
    {.name = "syslog+tls://", .is_otlp = false, .has_tls = true, .port = 6514},
    {.name = "otlp+http://", .is_otlp = true, .has_tls = false, .port = 4318},
    {.name = "otlp+https://", .is_otlp = true, .has_tls = true, .port = 4318},
};

/* The text may hold a password, so no error repeats it. */
struct result sink_parse(const char *text, struct arena *arena, struct sink *sink,
                         struct error *err)
{
    const struct sink_scheme *scheme = schemes;
    struct rule rule = {0};
    struct rule_parts parts;

    while (!span_starts_with(span_of(text), span_of(scheme->name)))
        if (++scheme == schemes + COUNT_OF(schemes))
            return error_usage(
                err,
                "a sink starts with syslog+tcp://, syslog+tls://, otlp+http:// or otlp+https://");

    struct span query = span_of(text + strlen(scheme->name));
    struct span place = span_split(&query, '?');
    uint64_t port = scheme->port;

    if (span_find(place, SPAN("@")) ||
        result_failed(rule_parse_host(place, arena, &rule, &parts, err)) ||
        rule_is_wildcard(&rule) ||
        (rule.kind == HOST_ADDRESS && rule.prefix.bits != ADDRESS_BITS) ||
        (parts.ports.len && !span_to_number(parts.ports, UINT16_MAX, &port)) ||
        (parts.path.len > 1 && !scheme->is_otlp))
        return error_usage(err, "write a sink as %sHOST:PORT, with no user or password",
                           scheme->name);
    if (query.len && !span_is(query, "format=ocsf") && !span_is(query, "format=json"))
        return error_usage(err, "a sink takes only ?format=ocsf or ?format=json");
    *sink = (struct sink){.text = text,
                          .is_otlp = scheme->is_otlp,
                          .has_tls = scheme->has_tls,
                          .wants_ocsf = span_is(query, "format=ocsf"),
                          .destination = {.address = rule.prefix.address, .port = (uint16_t)port},
                          .path = parts.path.len > 1
                                      ? arena_printf(arena, "%.*s", SPAN_FORMAT(parts.path))
                                      : "/v1/logs"};
    span_to_string(span_of(rule.name), sink->destination.name, sizeof sink->destination.name);
    return RESULT_OK;
}

static struct result read_file_reads(struct reader *reader, const struct node *node, uint64_t *size)
{
    if (node && node->kind == NODE_TEXT && strcasecmp(node->text, "never") == 0)
        *size = UINT64_MAX;
    else if (result_failed(read_size(reader, node, 1 << 20, size)))
        return node_error(node, reader->err,
                          "'file_reads' must be a size such as 1B, 64K or 10M, or 'never'");
    return RESULT_OK;
}

struct result read_audit(struct reader *reader, const struct node *map, struct audit_config *audit)
{
    const struct node *sinks = node_get(map, "sinks");

    TRY(read_keys(reader, map, "sinks key_file retain rotate limit file_reads"));
    ITEMS_FOREACH (item, sinks) {
        const char *text = "";

        TRY(read_text(reader, item, &text));
        TRY(node_locate_error(item, sink_parse(text, reader->arena, &(struct sink){0}, reader->err),
                              reader->err));
        if (texts_count(audit->sinks) == SINKS_MAX || texts_contain(audit->sinks, span_of(text)))
            return node_error(item, reader->err, "name at most %d sinks, each once", SINKS_MAX);
        texts_add(reader->arena, &audit->sinks, text);
    }
    TRY(read_text(reader, node_get(map, "key_file"), &audit->key_file));
    if (audit->key_file)
        TRY(resolve_path(reader, audit->key_file, &audit->key_file));
    TRY(read_seconds(reader, node_get(map, "retain"), &audit->retain_s));
    TRY(read_size(reader, node_get(map, "rotate"), 1 << 20, &audit->rotate_size));
    TRY(read_size(reader, node_get(map, "limit"), 1 << 20, &audit->size_max));
    if (audit->rotate_size < ROTATE_SIZE_MIN)
        return node_error(node_get(map, "rotate"), reader->err, "'rotate' is at least 4K");
    return read_file_reads(reader, node_get(map, "file_reads"), &audit->file_reads);
}
