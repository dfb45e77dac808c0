/* Notes the links and tokens that a service hands out, so that an exclusive secret lets them pass.
 *
 * A sandbox can get a stranger's key into a reply: in a file, a comment, or an echo. So only the
 * routes and fields that the catalogue names are read, which the service itself fills in. */
#include "base/percent.h"
#include "policy/path.h"
#include "tls-mitm/filters/decoder.h"
#include "tls-mitm/filters/exclusive.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/llm/scanner.h"

enum {
    ISSUED_LEN_MAX = 8192,
};

/* Its texts are copies, since a reload may replace the policy. */
struct reading {
    struct stream *stream;
    const char *secret;
    const char **links;
    const char **tokens;
    struct scanner scanner;
    struct decoder *decoder;
    bool may_echo; /* the request may hold the fields itself, as GitLab's LFS would hand back */
};

/* A `*` stays within its segment, and a segment `**` is any number of them. */
static bool route_matches(struct span route, struct span path)
{
    while (route.len) {
        struct span pattern = span_split(&route, '/');

        if (span_is(pattern, "**")) {
            while (route.len && path.len && !route_matches(route, path))
                span_split(&path, '/');
            return route.len == 0 || path.len;
        }
        if (path.len == 0 || !pattern_matches(pattern, span_split(&path, '/')))
            return false;
    }
    return path.len == 0;
}

static bool issuer_answers(const struct issuer *issuer, const struct stream *stream)
{
    struct span path = path_of(stream->target);

    if (!texts_contain(issuer->hosts, span_of(stream->connection->destination.name)) ||
        !texts_contain(issuer->methods, stream->method))
        return false;
    TEXTS_FOREACH (route, issuer->paths)
        if (route_matches(span_of(route), path))
            return !path_fault(path);
    return false;
}

static void add_copies(struct arena *arena, const char ***copies, const char *const *texts)
{
    TEXTS_FOREACH (text, texts)
        texts_add(arena, copies, arena_printf(arena, "%s", text));
}

/* GitHub answers on the same route with a file's own bytes, if it is asked to. */
static bool asks_for_raw(const struct head *head)
{
    for (size_t i = 0; i < head->fields.count; i++)
        if (field_is(&head->fields.items[i], "accept") &&
            span_find(head->fields.items[i].value, SPAN("raw")))
            return true;
    return false;
}

static enum step take_request_head(struct stream *stream, struct head *head, void *state)
{
    struct reading *reading = state;
    const struct binding *const *bindings = connection_bindings(stream->connection);

    /* Only TLS vouches that the reply is the service's. */
    for (; stream->connection->inspected && bindings && *bindings && !reading->secret; bindings++) {
        for (const struct issuer *issuer = (*bindings)->issuers; issuer; issuer = issuer->next) {
            if (!(*bindings)->exclusive || !issuer_answers(issuer, stream))
                continue;
            reading->secret = arena_printf(&stream->arena, "%s", (*bindings)->name);
            add_copies(&stream->arena, &reading->links, issuer->links);
            add_copies(&stream->arena, &reading->tokens, issuer->tokens);
        }
    }
    if (!reading->secret)
        return STEP_DONE;
    reading->stream = stream;
    reading->may_echo = asks_for_raw(head) ||
                        (!span_is(stream->method, "GET") && span_find(stream->target, SPAN("=")) &&
                         !head->bodiless && head->length != 0);
    return head->bodiless ? STEP_DONE : STEP_TAP;
}

static bool names_field(const char *const *places, struct span path)
{
    TEXTS_FOREACH (place, places)
        if (strncmp(place, "json:", strlen("json:")) == 0 && span_is(path, place + strlen("json:")))
            return true;
    return false;
}

static void look_for_echo(const struct scanned *value, void *context)
{
    struct reading *reading = context;

    reading->may_echo |=
        names_field(reading->links, value->path) || names_field(reading->tokens, value->path);
}

static enum step read_request(struct stream *stream, struct body *body, void *state)
{
    struct reading *reading = state;
    bool may_be_form = body_place(&stream->request.head) != PLACE_JSON;

    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        if (!reading->may_echo)
            scanner_feed(&reading->scanner, bytes, look_for_echo, reading);
        reading->may_echo |=
            reading->scanner.failed || (may_be_form && span_find(bytes, SPAN("=")));
        queue_move_some(body->in, body->out, bytes.len);
    }
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

static void note(struct reading *reading, struct span scope, struct span value)
{
    struct stream *stream = reading->stream;

    if (value.len && value.len <= ISSUED_LEN_MAX &&
        result_failed(issued_add(&stream->connection->proxy->issued, scope, value)))
        stream->arena.failed = true;
}

static struct span host_of(const struct reading *reading, struct span url)
{
    const char *slashes = span_find(url, SPAN("//"));

    if (span_starts_with(url, SPAN("/")) && slashes != url.data)
        return span_of(reading->stream->connection->destination.name);

    struct span rest = slashes ? span_after(url, (size_t)(slashes - url.data) + 2) : SPAN("");
    struct span authority = span_split(&rest, '/');

    return span_split(&authority, ':');
}

/* A link's credentials count only in a query, and at its host. */
static void note_link(struct reading *reading, struct span url)
{
    const struct binding *binding =
        policy_binding(reading->stream->connection->proxy->policy, reading->secret);
    struct span query = span_split(&url, '#');
    struct span host = host_of(reading, span_split(&query, '?'));

    while (binding && host.len && query.len) {
        CLEANUP(buffer_free) struct buffer decoded = {0};
        struct span value = span_split(&query, '&');
        struct credential pair = {PLACE_QUERY, span_split(&value, '=')};

        percent_decode(&decoded, value);
        if (credential_is_expected(&pair, binding))
            note(reading, host, buffer_span(&decoded));
    }
}

static struct span value_in_query(struct span target, struct span name)
{
    for (span_split(&target, '?'); target.len;) {
        struct span value = span_split(&target, '&');

        if (span_equal(span_split(&value, '='), name))
            return value;
    }
    return SPAN("");
}

/* Google's link for an upload repeats the query's key, which masking has overwritten. With the
 * placeholder that the request had there, it works. */
static struct span with_placeholders(struct stream *stream, struct span url)
{
    struct span query = url;

    for (span_split(&query, '?'); query.len;) {
        struct span value = span_split(&query, '&');
        struct span sent = value_in_query(stream->target, span_split(&value, '='));

        if (sent.len && span_starts_with(value, SPAN("*")) && span_ends_with(value, SPAN("*"))) {
            size_t start = (size_t)(value.data - url.data);

            return span_of(arena_printf(&stream->arena, "%.*s%.*s%.*s",
                                        SPAN_FORMAT(span_first(url, start)), SPAN_FORMAT(sent),
                                        SPAN_FORMAT(span_after(url, start + value.len))));
        }
    }
    return url;
}

static bool names_header(const char *const *places, const struct field *field)
{
    TEXTS_FOREACH (place, places)
        if (strncmp(place, "header:", strlen("header:")) == 0 &&
            field_is(field, place + strlen("header:")))
            return true;
    return false;
}

static bool is_services_json(const struct head *head)
{
    const struct field *field = fields_find(&head->fields, "content-type");
    struct span parameters = field ? field->value : SPAN("");
    struct span type = span_trim(span_split(&parameters, ';'));

    return span_ends_with(type, SPAN("json")) && !span_find(type, SPAN("raw"));
}

static enum step take_reply_head(struct stream *stream, struct head *head, void *state)
{
    struct reading *reading = state;
    struct span coding;

    if (!reading->secret || head->status >= 400)
        return STEP_DONE;
    for (size_t i = 0; i < head->fields.count; i++) {
        struct field *field = &head->fields.items[i];

        if (names_header(reading->links, field)) {
            note_link(reading, field->value);
            field->value = with_placeholders(stream, field->value);
        } else if (names_header(reading->tokens, field)) {
            note(reading, span_of(reading->secret), field->value);
        }
    }

    size_t coding_count = content_codings(&head->fields, &coding);

    /* A range could start inside a string, where the sandbox's own text may stand. */
    if (head->bodiless || head->status == 206 || reading->may_echo || !is_services_json(head) ||
        stream->request.filtered != PROGRESS_WHOLE || coding_count > 1 ||
        (coding_count && !(reading->decoder = decoder_new(coding))))
        return STEP_DONE;
    scanner_free(&reading->scanner);
    reading->scanner.text_max = ISSUED_LEN_MAX;
    return STEP_TAP;
}

static void take_value(const struct scanned *value, void *context)
{
    struct reading *reading = context;

    if (value->kind != SCAN_TEXT || value->size != value->text.len)
        return;
    if (names_field(reading->links, value->path))
        note_link(reading, value->text);
    else if (names_field(reading->tokens, value->path))
        note(reading, span_of(reading->secret), value->text);
}

static void scan_reply(struct span bytes, void *context)
{
    struct reading *reading = context;

    scanner_feed(&reading->scanner, bytes, take_value, reading);
}

static enum step read_reply(struct stream *stream, struct body *body, void *state)
{
    struct reading *reading = state;

    (void)stream;
    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        if (!reading->decoder)
            scan_reply(bytes, reading);
        else if (!reading->scanner.failed &&
                 !decoder_feed(reading->decoder, bytes, scan_reply, reading))
            reading->scanner.failed = true;
        queue_move_some(body->in, body->out, bytes.len);
    }
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

static void release(void *state)
{
    struct reading *reading = state;

    scanner_free(&reading->scanner);
    decoder_free(reading->decoder);
}

const struct filter filter_issuers = {
    sizeof(struct reading), .request = {take_request_head, read_request},
    .response = {take_reply_head, read_reply}, .release = release};
