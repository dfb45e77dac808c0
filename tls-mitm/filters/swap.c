/* Puts real credentials in place of placeholders, where a secret's binding allows it.
 * The whole request is judged before any of it is changed. */
#include "tls-mitm/filters/body_credentials.h"
#include "tls-mitm/filters/exposure.h"
#include "tls-mitm/filters/sigv4.h"
#include "tls-mitm/http/filter.h"

/* One secret's part in one request. */
struct use {
    struct stream *stream;
    const struct binding *binding;
    struct lease *lease;
    bool is_in_force; /* the request lies within the binding */
    bool is_exclusive;
    bool has_placeholder;
    const char *foreign_in;  /* where the request has a stranger's credential, or NULL */
    struct span placeholder; /* the first of the lease's that was found; only that is swapped */
};

struct swapped {
    const char **names; /* of the secrets that it was given, to look at again after a reload */
    const char **placeholders; /* by which it was given each */
    struct stream *stream;
    struct waiter refresh;
    const char **refreshed; /* each secret is asked for once, however short its next life is */
    struct signing signing;
    struct exposure exposure;
    struct body_credentials body_credentials;
};

static bool is_in_force(const struct binding *binding, const struct stream *stream)
{
    const struct fields *fields = &stream->request.head.fields;

    /* Under a name of the sandbox's choice, the certificate would not vouch for a bound address. */
    if (!stream->connection->inspected || stream->connection->claimed_name)
        return false;
    for (size_t i = 0; binding->methods && i < fields->count; i++)
        if (field_overrides_method(&fields->items[i]) &&
            !texts_contain(binding->methods, fields->items[i].value))
            return false;
    return binding_applies(stream->connection->proxy->policy, binding,
                           &stream->connection->destination, stream->method, stream->target) &&
           (!binding->aws_services || sigv4_is_within(stream, binding));
}

static bool holds_placeholder(struct use *use, const struct credential *credential)
{
    if (!binding_reads(use->binding, credential))
        return false;

    CLEANUP(buffer_free) struct buffer unwrapped = {0};

    credential_unwrap(credential->text, credential_wrapping(credential), &unwrapped);
    use->stream->arena.failed |= unwrapped.failed;
    if (use->placeholder.len)
        return span_find(buffer_span(&unwrapped), use->placeholder);
    use->placeholder = lease_placeholder_in(use->lease, buffer_span(&unwrapped));
    return use->placeholder.len;
}

static void look(struct credential *credential, void *context)
{
    struct use *use = context;

    if (use->binding->aws_services && sigv4_is_ours(use->stream, credential)) {
        use->has_placeholder = true;
        return;
    }
    use->has_placeholder |= holds_placeholder(use, credential);
    if (use->is_exclusive && !use->foreign_in &&
        credential_is_foreign(credential, use->binding, use->stream))
        use->foreign_in = credential_place_text(credential, &use->stream->arena);
}

static void swap(struct credential *credential, void *context)
{
    struct use *use = context;

    if (!holds_placeholder(use, credential))
        return;

    CLEANUP(buffer_free) struct buffer swapped = {0};
    enum wrapping wrapping = binding_wrapping(use->binding, credential);

    credential_swap(use->lease, use->placeholder, credential->text, wrapping, &swapped);
    use->stream->arena.failed |= swapped.failed;
    credential->text = arena_copy(&use->stream->arena, buffer_span(&swapped));
}

static void inject(const struct use *use)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    struct stream *stream = use->stream;
    struct span name = arena_copy(&stream->arena, span_of(use->binding->inject_header));

    credential_fill(use->lease, use->binding->inject_value, &value);
    stream->arena.failed |= value.failed;
    fields_remove(&stream->request.head.fields, name);
    fields_add(&stream->request.head.fields, &stream->arena, name,
               arena_copy(&stream->arena, buffer_span(&value)));
}

/* Once for each connection, and again after a revival, since netd revokes on reading it.
 * Returns whether it is written. */
static bool record(const struct use *use, enum finding_kind finding, struct reason reason)
{
    struct stream *stream = use->stream;
    const struct {
        const struct lease *lease;
        uintptr_t finding; /* as wide as the other fields, so that the key has no padding */
        uintptr_t revivals;
    } subject = {use->lease, finding, use->lease->revivals};
    struct span key = span_bytes(&subject, sizeof subject);
    enum first_record_state state = stream_first_record(stream, key);

    if (state != FIRST_RECORD_NONE)
        return state == FIRST_RECORD_WRITTEN;

    struct audit_event event = stream_event(stream, finding ? EVENT_FINDING : EVENT_SECRET);

    event.has_verdict = !finding;
    event.verdict = VERDICT_ALLOW;
    event.finding = finding;
    event.severity = finding ? SEVERITY_HIGH : SEVERITY_NONE;
    event.reason = reason;
    event.secrets[event.secret_count++] = use->lease->name;
    stream_record_first(stream, key, &event);
    return false;
}

static bool is_used(const struct use *use)
{
    return use->is_in_force && (use->has_placeholder || use->binding->inject_header);
}

static void refuse_foreign(const struct use *use)
{
    struct reason reason =
        reason_with_two(REASON_FOREIGN_CREDENTIAL, use->lease->name, use->foreign_in);

    if (record(use, FINDING_FOREIGN_CREDENTIAL, reason))
        stream_deny(use->stream, 403, NULL, reason);
}

/* False while the request must wait, or once it is refused. */
static bool judge(const struct use *use)
{
    struct stream *stream = use->stream;
    const char *name = use->lease->name;
    struct reason reason = {0};

    if (use->foreign_in) {
        refuse_foreign(use);
        return false;
    }
    if (use->has_placeholder && !use->is_in_force) {
        reason = reason_with(stream->connection->inspected ? REASON_SECRET_MISUSED
                                                           : REASON_SECRET_NEEDS_HTTPS,
                             name);
        if (!record(use, FINDING_SECRET_MISUSE, reason))
            return false;
        if (use->binding->on_misuse == MISUSE_LOG)
            return true;
    } else if (is_used(use)) {
        reason = reason_with(lease_lapse_of(use->lease, use->placeholder), name);
    }
    if (reason.code)
        stream_deny(stream, 403, NULL, reason);
    return !reason.code;
}

static bool reads_body(const struct binding *binding, const struct stream *stream, enum place place)
{
    return binding_reads_body(binding, place) &&
           (!binding->ignores_misuse || is_in_force(binding, stream));
}

/* A body is read only for a secret that asks for it, and only if it is small enough to hold. */
static enum step hold_body(struct stream *stream, const struct binding *const *bindings,
                           const struct head *head, struct span *body)
{
    struct queue *input = &stream->request.input;

    if (head->bodiless)
        return STEP_DONE;
    for (enum place place = body_place(head); *bindings && !reads_body(*bindings, stream, place);)
        bindings++;
    if (!*bindings)
        return STEP_DONE;
    if (head->length >= BACKLOG_MAX || input->len >= BACKLOG_MAX)
        return STEP_DONE;
    stream_ask_for_body(stream);
    if (stream->request.received != PROGRESS_WHOLE)
        return STEP_WAIT;

    char *bytes = arena_alloc(&stream->arena, input->len);

    *body = span_bytes(bytes, bytes ? queue_peek(input, bytes, input->len) : 0);
    return STEP_DONE;
}

static void on_refreshed(const struct message *answer, int socket, void *context)
{
    struct swapped *swapped = context;
    struct stream *stream = swapped->stream;

    fd_close(&socket);
    uplink_forget(&stream->connection->proxy->uplink, &swapped->refresh);
    if (*answer->refreshed)
        stream_fail(stream, reason_with(REASON_REFRESH_FAILED, answer->refreshed));
    connection_advance(stream->connection);
}

/* False while the request must wait, or once it is refused. */
static bool get_ready(const struct use *use, struct swapped *swapped)
{
    struct stream *stream = use->stream;
    const char *name = use->lease->name;

    if (use->binding->aws_services && !sigv4_hash_body(stream, &swapped->signing))
        return false;
    if (!swapped->refresh.id && lease_is_due(use->lease) &&
        !texts_contain(swapped->refreshed, span_of(name))) {
        swapped->stream = stream;
        swapped->refresh = (struct waiter){on_refreshed, swapped};
        texts_add(&stream->arena, &swapped->refreshed, name);
        stream->arena.failed |= result_failed(
            uplink_ask(&stream->connection->proxy->uplink,
                       (struct message){MESSAGE_REFRESH, .refresh = name}, &swapped->refresh));
    }
    if (swapped->refresh.id || stream->arena.failed)
        return false;
    /* The session holds the request back until this is written. */
    record(use, FINDING_NONE, reason_of(REASON_NONE));
    return !stream_is_settled(stream);
}

static void apply(struct use *use, struct span *body, struct swapped *swapped)
{
    struct stream *stream = use->stream;

    /* A session's cookie is a credential too, but clients also send back harmless ones. */
    if (use->is_exclusive)
        fields_remove(&stream->request.head.fields, SPAN("cookie"));
    if (!is_used(use))
        return;
    credentials_visit(stream, body, swap, use);
    if (use->binding->inject_header)
        inject(use);
    stream_note_secret(stream, use->lease->name);
    texts_add(&stream->arena, &swapped->names, use->lease->name);
    texts_add(&stream->arena, &swapped->placeholders,
              arena_string(&stream->arena, use->placeholder));
}

/* Judges each secret that may have a part in the request. False while that must wait, or once it is
 * refused. */
static bool find_uses(struct stream *stream, const struct binding *const *of_host, struct span body,
                      struct use *uses, size_t *count)
{
    struct proxy *proxy = stream->connection->proxy;
    bool may_have_strays = may_hold_stray_placeholder(stream, body);

    for (const struct binding *binding = policy_bindings(proxy->policy);
         binding && *count < BINDINGS_MAX; binding = binding->next) {
        bool is_of_host = binding == *of_host;
        struct use *use = &uses[*count];

        of_host += is_of_host;
        if (!is_of_host && !may_have_strays && !binding->aws_services)
            continue;
        *use = (struct use){stream, binding, leases_find(&proxy->leases, binding->name),
                            is_in_force(binding, stream), binding->exclusive && is_of_host};
        if (!use->lease || (binding->ignores_misuse && !use->is_in_force))
            continue;
        credentials_visit(stream, &body, look, use);
        if (!judge(use))
            return false;
        ++*count;
    }
    return true;
}

static void expect_body(struct stream *stream, struct swapped *swapped)
{
    exposure_expect_body(&swapped->exposure, stream);
    body_credentials_expect(&swapped->body_credentials, stream);
}

static void search_body(struct swapped *swapped, struct span bytes)
{
    exposure_search_body(&swapped->exposure, bytes);
    body_credentials_feed(&swapped->body_credentials, bytes);
}

/* False while the request waits for a finding to be written, and once it is refused. */
static bool body_may_go_on(struct stream *stream, struct swapped *swapped)
{
    const char *secret = swapped->body_credentials.foreign_to;
    struct lease *lease = secret ? leases_find(&stream->connection->proxy->leases, secret) : NULL;

    if (!exposure_lets_pass(&swapped->exposure) || stream_is_settled(stream))
        return false;
    if (lease)
        refuse_foreign(&(struct use){stream, .lease = lease,
                                     .foreign_in = swapped->body_credentials.foreign_in});
    return !lease;
}

static enum step swap_request(struct stream *stream, struct head *head, void *state)
{
    struct swapped *swapped = state;
    const struct binding *const *of_host = connection_bindings(stream->connection);
    struct use uses[BINDINGS_MAX];
    struct span body = SPAN("");
    size_t count = 0;

    stream->arena.failed |= !of_host;
    if (!of_host || swapped->refresh.id ||
        (swapped->signing.held.len == 0 && hold_body(stream, of_host, head, &body) == STEP_WAIT))
        return STEP_WAIT;
    if (stream_is_settled(stream))
        return STEP_DONE;
    if (body.len && !swapped->exposure.stream) {
        expect_body(stream, swapped);
        search_body(swapped, body);
        body_credentials_end(&swapped->body_credentials);
    }
    if ((body.len && !body_may_go_on(stream, swapped)) ||
        !find_uses(stream, of_host, body, uses, &count))
        return STEP_WAIT;
    for (size_t i = 0; i < count; i++)
        if (is_used(&uses[i]) && !get_ready(&uses[i], swapped))
            return STEP_WAIT;

    const char *sent_body = body.data;

    for (size_t i = 0; i < count; i++)
        apply(&uses[i], &body, swapped);
    if (body.data != sent_body) {
        queue_clear(&stream->request.input);
        queue_add(&stream->request.input, body);
        head->length = (int64_t)body.len;
    }
    /* Last, since a signature covers what the others have changed. */
    for (size_t i = 0; i < count; i++)
        if (is_used(&uses[i]) && uses[i].binding->aws_services)
            sigv4_sign_again(stream, uses[i].lease, &swapped->signing);
    /* A body that was held has been searched, and may now have a value that we put there. */
    if (body.len || !stream->connection->proxy->leases.first ||
        (head->bodiless && !stream->wants_websocket))
        return STEP_DONE;
    expect_body(stream, swapped);
    return STEP_TAP;
}

static enum step check_body(struct stream *stream, struct body *body, void *state)
{
    struct swapped *swapped = state;

    while (body_may_go_on(stream, swapped) && body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        search_body(swapped, bytes);
        if (!body_may_go_on(stream, swapped))
            return STEP_WAIT;
        queue_move_some(body->in, body->out, bytes.len);
    }
    if (!body->ended || body->in->len)
        return STEP_WAIT;
    body_credentials_end(&swapped->body_credentials);
    return body_may_go_on(stream, swapped) ? STEP_DONE : STEP_WAIT;
}

/* A request that has its secret and has not left yet must not leave once that is withdrawn. */
static void review(struct stream *stream, void *state)
{
    struct proxy *proxy = stream->connection->proxy;
    const struct swapped *swapped = state;

    for (size_t i = 0; stream->request.sent == PROGRESS_NONE && i < texts_count(swapped->names);
         i++) {
        const char *name = swapped->names[i];
        const struct binding *binding = policy_binding(proxy->policy, name);

        if (!binding || stream->arena.failed || !is_in_force(binding, stream) ||
            lease_lapse_of(leases_find(&proxy->leases, name), span_of(swapped->placeholders[i])))
            stream_deny(stream, 403, NULL, reason_with(REASON_SECRET_WITHDRAWN, name));
    }
}

static void release(void *state)
{
    struct swapped *swapped = state;

    if (swapped->refresh.id)
        uplink_forget(&swapped->stream->connection->proxy->uplink, &swapped->refresh);
    signing_free(&swapped->signing);
    exposure_free(&swapped->exposure);
    body_credentials_free(&swapped->body_credentials);
}

const struct filter filter_swap = {sizeof(struct swapped), .request = {swap_request, check_body},
                                   .review = review, .release = release};
