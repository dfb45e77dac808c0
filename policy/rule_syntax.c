/* Parses the text of a rule, and of a destination. */
#include "policy/rule_syntax.h"

#include "policy/host_pattern.h"

enum {
    PORT_RANGES_MAX = 256
};

static struct result take_scheme(struct span *text, enum protocol *scheme, struct error *err)
{
    static const struct {
        const char *name;
        enum protocol protocol;
    } schemes[] = {
        {.name = "https", .protocol = PROTOCOL_TLS}, {.name = "http", .protocol = PROTOCOL_HTTP},
        {.name = "wss", .protocol = PROTOCOL_TLS},   {.name = "ws", .protocol = PROTOCOL_HTTP},
        {.name = "tcp", .protocol = PROTOCOL_TCP},   {.name = "udp", .protocol = PROTOCOL_UDP}};
    const char *end = span_find(*text, SPAN("://"));

    *scheme = PROTOCOL_NONE;
    if (!end)
        return RESULT_OK;

    struct span name = span_first(*text, (size_t)(end - text->data));

    *text = span_after(*text, name.len + strlen("://"));
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        *scheme = schemes[i].protocol;
        if (span_is_nocase(name, schemes[i].name))
            return RESULT_OK;
    }
    return error_usage(err, "unknown scheme '%.*s'; use https://, http://, tcp:// or udp://",
                       SPAN_FORMAT(name));
}

static size_t length_until(struct span text, const char *stops)
{
    size_t len = 0;

    while (len < text.len && !(text.data[len] && strchr(stops, text.data[len])))
        len++;
    return len;
}

/* Takes the host off the front of `text`. "/16" after an address is its length, not a path. */
static struct span take_host(struct span *text)
{
    struct prefix prefix;
    struct span host = *text;

    if (span_starts_with(host, SPAN("["))) {
        *text = span_after(*text, 1);
        return span_split(text, ']');
    }
    if (!prefix_parse(host, &prefix))
        host = span_first(*text, length_until(*text, ":"));
    if (!prefix_parse(host, &prefix))
        host = span_first(*text, length_until(*text, ":/?"));
    *text = span_after(*text, host.len);
    return host;
}

static struct result set_address(struct rule *rule, struct error *err)
{
    struct prefix whole = {.address = prefix_first(rule->prefix), .bits = rule->prefix.bits};

    rule->kind = HOST_ADDRESS;
    if (!address_equal(whole.address, rule->prefix.address))
        return error_usage(err,
                           "the range has bits set beyond its length; write %s, or the "
                           "address alone",
                           prefix_text(whole).text);
    return RESULT_OK;
}

static struct result set_pattern(struct span host, struct arena *arena, struct rule *rule,
                                 struct error *err)
{
    char pattern[NAME_SIZE];

    if (span_find(host, SPAN("**")))
        return error_usage(err, "write one '*': a leading \"*.\" matches names at any depth");
    if (result_failed(host_pattern_canonical(host, pattern)))
        return error_usage(err,
                           "'%.*s' is not a pattern for host names; write one such as "
                           "\"api-*.example.com\", or a range such as 10.0.0.0/8",
                           SPAN_FORMAT(host));
    /* Anyone could register a name that *example.com or example.* matches. */
    if (!strchr(host_pattern_domain(pattern), '.'))
        return error_usage(err, "a name's last two labels cannot have a '*'; write the domain out, "
                                "as in \"*.example.com\" or \"api-*.example.com\", and addresses "
                                "as a range such as 10.0.0.0/8");
    rule->kind = HOST_PATTERN;
    rule->name = arena_printf(arena, "%s", pattern);
    return RESULT_OK;
}

static struct result set_host(struct span host, struct arena *arena, struct rule *rule,
                              struct error *err)
{
    char name[NAME_SIZE];

    rule->name = "";
    if (prefix_parse(host, &rule->prefix))
        return set_address(rule, err);
    rule->prefix = (struct prefix){0};
    rule->kind = span_is(host, "*")                   ? HOST_ANY
                 : span_starts_with(host, SPAN("*.")) ? HOST_BELOW
                                                      : HOST_EXACT;
    if (rule->kind == HOST_ANY)
        return RESULT_OK;

    struct span domain = span_after(host, rule->kind == HOST_BELOW ? 2 : 0);

    if (span_find(host, SPAN("$")))
        return error_usage(err, "keyweir expands no variables; write out the value of %.*s",
                           SPAN_FORMAT(host));
    /* As Squid and NO_PROXY write a domain together with the names below it. */
    if (span_starts_with(host, SPAN(".")))
        return error_usage(err,
                           "a name cannot start with a dot; for the name and those below it write "
                           "both %.*s and \"*%.*s\"",
                           SPAN_FORMAT(span_after(host, 1)), SPAN_FORMAT(host));
    if (span_find(domain, SPAN("*")))
        return set_pattern(host, arena, rule, err);
    if (result_failed(name_canonical(domain, name)))
        return error_usage(err,
                           "'%.*s' is not a host name or an address; write one such as "
                           "api.example.com or 203.0.113.7",
                           SPAN_FORMAT(host));
    rule->name = arena_printf(arena, "%s", name);
    return RESULT_OK;
}

/* Without this check, the first group of a wrong IPv6 address would be read as a name, and the rest
 * as a port. */
static bool is_mistyped_ipv6(struct span text)
{
    struct span start = span_first(text, length_until(text, "/?"));
    struct prefix prefix;
    size_t colons = 0;

    for (size_t i = 0; i < start.len; i++)
        colons += start.data[i] == ':';
    return !span_starts_with(text, SPAN("[")) && (colons > 2 || span_find(start, SPAN("::"))) &&
           !prefix_parse(text, &prefix);
}

struct result rule_parse_host(struct span text, struct arena *arena, struct rule *rule,
                              struct rule_parts *parts, struct error *err)
{
    *parts = (struct rule_parts){0};
    text = span_trim(text);
    TRY(take_scheme(&text, &parts->scheme, err));
    if (span_find(span_first(text, length_until(text, "/")), SPAN("@")))
        return error_usage(err, "a rule cannot hold a user or password; declare a secret instead");
    if (is_mistyped_ipv6(text))
        return error_usage(err,
                           "'%.*s' is not an IPv6 address or range; write one as 2001:db8::/32 (up "
                           "to /128), and put it in brackets before a port or a path",
                           SPAN_FORMAT(text));
    TRY(set_host(take_host(&text), arena, rule, err));
    if (span_starts_with(text, SPAN(":"))) {
        text = span_after(text, 1);
        parts->ports = span_first(text, length_until(text, "/?"));
        text = span_after(text, parts->ports.len);
        if (parts->ports.len == 0)
            return error_usage(err, "a port is missing after ':'");
    }
    if (text.len && text.data[0] != '/' && text.data[0] != '?')
        return error_usage(err, "unexpected '%.*s' after the host", SPAN_FORMAT(text));
    parts->path = text;
    return RESULT_OK;
}

static struct result parse_ports(const char *text, struct service *service, struct error *err)
{
    struct span rest = span_of(text);
    bool is_range = span_find(rest, SPAN("-"));
    struct span start = span_split(&rest, '-');
    uint64_t first;
    uint64_t last;

    if (!span_to_number(start, UINT16_MAX, &first) ||
        !span_to_number(is_range ? rest : start, UINT16_MAX, &last) || first == 0 || last < first)
        return error_usage(err,
                           "'%s' is not a port; write a number from 1 to 65535, or a range "
                           "such as 8000-8100",
                           text);
    service->first_port = (uint16_t)first;
    service->last_port = (uint16_t)last;
    return RESULT_OK;
}

static enum protocol protocol_on(const struct service *ports, enum rule_use use)
{
    if (use != USE_ALLOW)
        return use == USE_SECRET ? PROTOCOL_TLS : PROTOCOL_NONE;
    if (ports->first_port == PORT_HTTPS && ports->last_port == PORT_HTTPS)
        return PROTOCOL_TLS;
    return ports->first_port == PORT_HTTP && ports->last_port == PORT_HTTP ? PROTOCOL_HTTP
                                                                           : PROTOCOL_TCP;
}

static const char *const *usual_ports(enum rule_use use, enum protocol scheme)
{
    static const char *const https[] = {"443", NULL};
    static const char *const http[] = {"80", NULL};
    static const char *const web[] = {"443", "80", NULL};
    static const char *const all[] = {"1-65535", NULL};

    if (use == USE_BLOCK || use == USE_HOSTS)
        return scheme == PROTOCOL_TLS ? https : scheme == PROTOCOL_HTTP ? http : all;
    if (scheme == PROTOCOL_TLS || use == USE_SECRET)
        return https;
    return scheme == PROTOCOL_HTTP ? http : scheme == PROTOCOL_NONE ? web : NULL;
}

struct result rule_set_services(struct rule *rule, enum rule_use use, enum protocol scheme,
                                const char *const *ports, struct arena *arena, struct error *err)
{
    if (use == USE_SECRET && scheme != PROTOCOL_NONE && scheme != PROTOCOL_TLS)
        return error_usage(err, "a secret is only ever sent over HTTPS; write the host alone");
    if (!ports && use == USE_ALLOW && scheme == PROTOCOL_NONE &&
        strcmp(rule->name, HOST_INTERNAL) == 0)
        return error_usage(err, "name the port on the host, as in host.internal:8080");
    if (!ports && !(ports = usual_ports(use, scheme)))
        return error_usage(err, "a tcp:// or udp:// rule needs a port, as in tcp://example.com:22");
    if (texts_count(ports) > PORT_RANGES_MAX)
        return error_usage(err, "a rule has at most %d ports; use ranges", PORT_RANGES_MAX);
    rule->services = arena_alloc(arena, texts_count(ports) * sizeof *rule->services);
    if (!rule->services)
        return error_no_memory(err);
    TEXTS_FOREACH (text, ports) {
        struct service *service = &rule->services[rule->service_count++];

        TRY(parse_ports(text, service, err));
        service->protocol = scheme == PROTOCOL_NONE ? protocol_on(service, use) : scheme;
    }
    return RESULT_OK;
}

struct result destination_parse(struct span text, struct destination *destination,
                                enum protocol *scheme, struct span *target, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct rule rule = {0};
    struct rule_parts parts;
    uint64_t port;

    TRY(rule_parse_host(text, &arena, &rule, &parts, err));
    if (rule_is_wildcard(&rule) || (rule.kind == HOST_ADDRESS && rule.prefix.bits != ADDRESS_BITS))
        return error_usage(err, "name one host, not a wildcard or a range");
    *scheme = parts.scheme == PROTOCOL_NONE && parts.path.len ? PROTOCOL_TLS : parts.scheme;
    port = *scheme == PROTOCOL_HTTP ? PORT_HTTP : PORT_HTTPS;
    if (parts.ports.len && (!span_to_number(parts.ports, UINT16_MAX, &port) || port == 0))
        return error_usage(err, "'%.*s' is not a port", SPAN_FORMAT(parts.ports));
    *destination = (struct destination){
        .address = rule.prefix.address, .port = (uint16_t)port, .udp = *scheme == PROTOCOL_UDP};
    span_to_string(span_of(rule.name), destination->name, sizeof destination->name);
    *target = span_split(&parts.path, '#');
    if (target->len == 0 && (*scheme == PROTOCOL_TLS || *scheme == PROTOCOL_HTTP))
        *target = SPAN("/");
    return RESULT_OK;
}
