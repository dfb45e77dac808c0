/* The filter against domain fronting. A request must be for the host that its connection leads to,
 * or a shared server could be made to serve another host. The origin gets the name in the form that
 * was checked. */
#include "base/texts.h"
#include "policy/rule.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/transport/short_names.h"

static uint16_t usual_port(const struct connection *connection)
{
    return connection->inspected ? PORT_HTTPS : PORT_HTTP;
}

/* Sets `host` to a canonical name or the text of an address, and `port` to 0 if there is none. */
static bool parse_authority(struct span text, struct host_text *host, bool *is_name, uint64_t *port)
{
    bool bracketed = span_starts_with(text, SPAN("["));
    struct span rest = span_after(text, bracketed);
    struct span name = span_split(&rest, bracketed ? ']' : ':');
    struct address address;

    *port = 0;
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.data[i] > '~')
            return false;
    if (bracketed && rest.len && !span_starts_with(rest, SPAN(":")))
        return false;
    rest = span_after(rest, bracketed);
    if (rest.len && (!span_to_number(rest, UINT16_MAX, port) || *port == 0))
        return false;
    *is_name = !address_parse(name, &address);
    if (*is_name)
        return !bracketed && !result_failed(name_canonical(name, host->text));
    return span_to_string(span_of(address_text(address).text), host->text, sizeof host->text);
}

/* Returns the authority to forward. Denies the request if it names another host. */
static struct span check_authority(struct stream *stream, struct span text)
{
    struct connection *connection = stream->connection;
    const struct destination *destination = &connection->destination;
    struct host_text expected = connection_host(connection);
    struct host_text host = expected;
    bool is_name = destination->name[0] || connection->claimed_name;
    uint64_t port = destination->port;

    if (destination->name[0] && span_is(text, destination->name))
        return text;
    if (text.len && !parse_authority(text, &host, &is_name, &port)) {
        stream_deny(stream, 400, NULL, reason_of(REASON_BAD_HOST));
        return SPAN("");
    }

    enum shortening shortening = shortening_of(connection, host.text);

    if (shortening == SHORTENING_BY_SEARCH)
        host = expected;
    /* Plain HTTP to a bare address may claim any name that is not blocked. The same goes for the
     * short name of a Kubernetes Service. */
    if (is_name && (shortening == SHORTENING_IN_CLUSTER ||
                    (!destination->name[0] && !connection->inspected))) {
        struct decision claim =
            policy_decide_claimed_name(connection->proxy->policy, host.text, destination->port);

        if (!decision_passes(claim))
            stream_apply(stream, claim);
        expected = host;
    }
    if (strcmp(host.text, expected.text) != 0 || (port && port != destination->port))
        stream_deny(stream, 421, NULL,
                    reason_with_two(REASON_HOST_MISMATCH, arena_string(&stream->arena, text),
                                    expected.text));
    /* An explicit port is kept, because a signature may cover it. */
    if (!port || (text.len == 0 && port == usual_port(connection)))
        return span_of(
            arena_printf(&stream->arena, strchr(host.text, ':') ? "[%s]" : "%s", host.text));
    return span_of(arena_printf(&stream->arena, strchr(host.text, ':') ? "[%s]:%u" : "%s:%u",
                                host.text, (unsigned)port));
}

/* Takes the scheme and authority off a target such as http://host/path. */
static void check_absolute_target(struct stream *stream, struct head *head)
{
    struct span scheme = stream->connection->inspected ? SPAN("https://") : SPAN("http://");
    struct span rest = span_after(head->target, scheme.len);
    size_t len = 0;

    while (len < rest.len && rest.data[len] != '/' && rest.data[len] != '?')
        len++;
    if (!span_equal_nocase(span_first(head->target, scheme.len), scheme) || len == 0) {
        stream_deny(stream, 400, NULL, reason_of(REASON_BAD_TARGET));
        return;
    }
    head->authority = check_authority(stream, span_first(rest, len));
    rest = span_after(rest, len);
    head->target =
        span_starts_with(rest, SPAN("/")) ? rest : arena_join(&stream->arena, SPAN("/"), rest);
}

static bool has_control_or_space(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (is_control_byte(text.data[i]) || text.data[i] == ' ')
            return true;
    return false;
}

static bool has_control_other_than_tab(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (is_control_byte(text.data[i]) && text.data[i] != '\t')
            return true;
    return false;
}

/* Both parsers already refuse control characters. This is a second check before the request is
 * encoded again. */
static bool fields_are_clean(const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        if (has_control_or_space(fields->items[i].name) ||
            has_control_other_than_tab(fields->items[i].value))
            return false;
    return true;
}

static bool asks_for_tunnel(struct span method)
{
    return span_is_nocase(method, "CONNECT");
}

static enum filter_step check_request(struct stream *stream, struct head *head, void *state)
{
    (void)state;
    if (asks_for_tunnel(head->method))
        stream_deny(stream, 403, NULL, reason_of(REASON_CONNECT_METHOD));
    else if (has_control_or_space(head->method) || has_control_or_space(head->target) ||
             !fields_are_clean(&head->fields))
        stream_deny(stream, 400, NULL,
                    reason_with(REASON_MALFORMED_REQUEST, "it has a control character"));
    else
        head->authority = check_authority(stream, head->authority);
    if (!stream_is_halted(stream) && !span_starts_with(head->target, SPAN("/")) &&
        !(span_is(head->target, "*") && span_is(head->method, "OPTIONS")))
        check_absolute_target(stream, head);
    stream->method = head->method;
    stream->target = head->target;
    return STEP_DONE;
}

static void check_trailers(struct stream *stream, struct fields *fields, void *state)
{
    (void)state;
    if (!fields_are_clean(fields) || fields_find(fields, "host"))
        stream_deny(stream, 400, NULL,
                    reason_with(REASON_MALFORMED_REQUEST, "it has a forbidden trailer"));
}

const struct filter filter_host = {
    .request = {.head = check_request, .body = NULL, .other_fields = check_trailers}};
