/* The filter that remembers the links and tokens that a service issues, so that an exclusive secret
 * does not treat them as foreign credentials.
 *
 * A sandbox can get a foreign key into a reply, through a file, a comment or an echo. So the filter
 * reads only the routes and fields that the catalogue names, which the service fills in itself. */
#include "base/percent.h"
#include "policy/path.h"
#include "tls-mitm/content/decoder.h"
#include "tls-mitm/content/json_scanner.h"
#include "tls-mitm/filters/exclusive.h"
#include "tls-mitm/http/filter.h"

enum {
    ISSUED_LEN_MAX = 8192,
};

/* The texts are copies, because a reload may replace the policy. */
struct issuers_state {
    struct stream *stream;
    const char *secret;
    const char **links;
    const char **tokens;
    struct json_scanner scanner;
    struct content_decoder *decoder;
    bool may_echo; /* the request may hold those fields itself, and GitLab's LFS would echo them */
};

/* In a route, `*` matches within one segment, and the segment `**` matches any number of
 * segments. */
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

/* On the same route, GitHub returns a file's raw bytes if the Accept header asks for them. */
static bool asks_for_raw(const struct head *head)
{
    for (size_t i = 0; i < head->fields.count; i++)
        if (field_is(&head->fields.items[i], "accept") &&
            span_find(head->fields.items[i].value, SPAN("raw")))
            return true;
    return false;
}

static enum filter_step take_request_head(struct stream *stream, struct head *head, void *state)
{
    struct issuers_state *issuers = state;
    const struct binding *const *bindings = connection_bindings(stream->connection);

    /* Only verified TLS proves that the reply comes from the service. */
    for (; stream->connection->inspected && bindings && *bindings && !issuers->secret; bindings++) {
        for (const struct issuer *issuer = (*bindings)->issuers; issuer; issuer = issuer->next) {
            if (!(*bindings)->exclusive || !issuer_answers(issuer, stream))
                continue;
            issuers->secret = arena_printf(&stream->arena, "%s", (*bindings)->name);
            add_copies(&stream->arena, &issuers->links, issuer->links);
            add_copies(&stream->arena, &issuers->tokens, issuer->tokens);
        }
    }
    if (!issuers->secret)
        return STEP_DONE;
    issuers->stream = stream;
    issuers->may_echo = asks_for_raw(head) ||
                        (!span_is(stream->method, "GET") && span_find(stream->target, SPAN("=")) &&
                         !head->bodiless && head->length != 0);
    return head->bodiless ? STEP_DONE : STEP_WANT_BODY;
}

static bool names_field(const char *const *places, struct span path)
{
    TEXTS_FOREACH (place, places)
        if (strncmp(place, "json:", strlen("json:")) == 0 && span_is(path, place + strlen("json:")))
            return true;
    return false;
}

static void look_for_echo(const struct scanned_value *value, void *context)
{
    struct issuers_state *issuers = context;

    issuers->may_echo |=
        names_field(issuers->links, value->path) || names_field(issuers->tokens, value->path);
}

static enum filter_step read_request(struct stream *stream, struct body *body, void *state)
{
    struct issuers_state *issuers = state;
    bool may_be_form = body_place(&stream->request.head) != PLACE_JSON;

    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        if (!issuers->may_echo)
            json_scanner_feed(&issuers->scanner, bytes, look_for_echo, issuers);
        issuers->may_echo |=
            issuers->scanner.failed || (may_be_form && span_find(bytes, SPAN("=")));
        queue_move_some(body->in, body->out, bytes.len);
    }
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

static void remember(struct issuers_state *issuers, struct span scope, struct span value)
{
    struct stream *stream = issuers->stream;

    if (value.len && value.len <= ISSUED_LEN_MAX &&
        result_failed(issued_add(&stream->connection->proxy->issued, scope, value)))
        stream->arena.failed = true;
}

static struct span host_of(const struct issuers_state *issuers, struct span url)
{
    const char *slashes = span_find(url, SPAN("//"));

    if (span_starts_with(url, SPAN("/")) && slashes != url.data)
        return span_of(issuers->stream->connection->destination.name);

    struct span rest = slashes ? span_after(url, (size_t)(slashes - url.data) + 2) : SPAN("");
    struct span authority = span_split(&rest, '/');

    return span_split(&authority, ':');
}

/* The credentials in a link are accepted later only in a query, and only at the link's host. */
static void remember_link(struct issuers_state *issuers, struct span url)
{
    const struct binding *binding =
        policy_binding(issuers->stream->connection->proxy->policy, issuers->secret);
    struct span query = span_split(&url, '#');
    struct span host = host_of(issuers, span_split(&query, '?'));

    while (binding && host.len && query.len) {
        CLEANUP(buffer_free) struct buffer decoded = {0};
        struct span value = span_split(&query, '&');
        struct credential pair = {.place = PLACE_QUERY, .name = span_split(&value, '=')};

        percent_decode(&decoded, value);
        if (credential_is_expected(&pair, binding))
            remember(issuers, host, buffer_span(&decoded));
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

/* Google's upload link repeats the key from the request's query, which masking has replaced with
 * stars. Putting the request's placeholder there makes the link work. */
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

static bool is_json_from_service(const struct head *head)
{
    const struct field *field = fields_find(&head->fields, "content-type");
    struct span parameters = field ? field->value : SPAN("");
    struct span type = span_trim(span_split(&parameters, ';'));

    return span_ends_with(type, SPAN("json")) && !span_find(type, SPAN("raw"));
}

static enum filter_step take_reply_head(struct stream *stream, struct head *head, void *state)
{
    struct issuers_state *issuers = state;
    struct span coding;

    if (!issuers->secret || head->status >= 400)
        return STEP_DONE;
    for (size_t i = 0; i < head->fields.count; i++) {
        struct field *field = &head->fields.items[i];

        if (names_header(issuers->links, field)) {
            remember_link(issuers, field->value);
            field->value = with_placeholders(stream, field->value);
        } else if (names_header(issuers->tokens, field)) {
            remember(issuers, span_of(issuers->secret), field->value);
        }
    }

    size_t coding_count = content_codings(&head->fields, &coding);

    /* A partial reply could start inside a string, which may hold the sandbox's own text. */
    if (head->bodiless || head->status == 206 || issuers->may_echo || !is_json_from_service(head) ||
        stream->request.filtered != PROGRESS_WHOLE || coding_count > 1 ||
        (coding_count && !(issuers->decoder = decoder_new(coding))))
        return STEP_DONE;
    json_scanner_free(&issuers->scanner);
    issuers->scanner.text_max = ISSUED_LEN_MAX;
    return STEP_WANT_BODY;
}

static void take_value(const struct scanned_value *value, void *context)
{
    struct issuers_state *issuers = context;

    if (value->kind != SCAN_TEXT || value->size != value->text.len)
        return;
    if (names_field(issuers->links, value->path))
        remember_link(issuers, value->text);
    else if (names_field(issuers->tokens, value->path))
        remember(issuers, span_of(issuers->secret), value->text);
}

static void scan_reply(struct span bytes, void *context)
{
    struct issuers_state *issuers = context;

    json_scanner_feed(&issuers->scanner, bytes, take_value, issuers);
}

static enum filter_step read_reply(struct stream *stream, struct body *body, void *state)
{
    struct issuers_state *issuers = state;

    (void)stream;
    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        if (!issuers->decoder)
            scan_reply(bytes, issuers);
        else if (!issuers->scanner.failed &&
                 !decoder_feed(issuers->decoder, bytes, scan_reply, issuers))
            issuers->scanner.failed = true;
        queue_move_some(body->in, body->out, bytes.len);
    }
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

static void release(void *state)
{
    struct issuers_state *issuers = state;

    json_scanner_free(&issuers->scanner);
    decoder_free(issuers->decoder);
}

const struct filter filter_issuers = {.state_size = sizeof(struct issuers_state),
                                      .request = {.head = take_request_head, .body = read_request},
                                      .response = {.head = take_reply_head, .body = read_reply},
                                      .release = release};
