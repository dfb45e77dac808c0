/* The filter that replaces placeholders with real credentials, where a secret's binding allows it.
 * The whole request is checked before any of it is changed. */
#include "policy/login.h"
#include "tls-mitm/filters/body_credentials.h"
#include "tls-mitm/filters/exposure.h"
#include "tls-mitm/filters/sigv4.h"
#include "tls-mitm/http/filter.h"

/* How one request uses one secret. */
struct secret_use {
    struct stream *stream;
    const struct binding *binding;
    struct lease *lease;
    bool is_in_force; /* the binding allows this request */
    bool is_exclusive;
    bool has_placeholder;
    const char *foreign_in; /* where the request has a foreign credential, or NULL */
    /* The first of the secret's placeholders that was found; only that one is swapped. */
    struct span placeholder;
};

struct swap_state {
    const char **names;        /* the swapped secrets, to check again after a reload */
    const char **placeholders; /* the placeholder that each of them replaced */
    struct stream *stream;
    struct waiter refresh;
    const char **refreshed; /* secrets that were refreshed; each is asked for only once */
    struct sigv4_signing signing;
    struct exposure exposure;
    struct body_credentials body_credentials;
};

static bool is_in_force(const struct binding *binding, const struct stream *stream)
{
    const struct fields *fields = &stream->request.head.fields;

    /* If the sandbox chose the name, the origin's certificate does not prove that it is the bound
     * address. */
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

/* The service's own client sends the key there unasked, so the placeholder is no sign of theft. It
 * is not swapped. */
static bool is_expected_stray(const struct binding *binding, const struct stream *stream)
{
    return stream->connection->inspected && !stream->connection->claimed_name &&
           binding_expects_stray(binding, &stream->connection->destination, stream->method,
                                 stream->target);
}

static bool holds_placeholder(struct secret_use *use, const struct credential *credential)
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

static void inspect_credential(struct credential *credential, void *context)
{
    struct secret_use *use = context;

    if (use->binding->aws_services && sigv4_is_ours(use->stream, credential)) {
        use->has_placeholder = true;
        return;
    }
    use->has_placeholder |= holds_placeholder(use, credential);
    if (use->is_exclusive && !use->foreign_in &&
        credential_is_foreign(credential, use->binding, use->stream))
        use->foreign_in = credential_place_text(credential, &use->stream->arena);
}

static void swap_credential(struct credential *credential, void *context)
{
    struct secret_use *use = context;

    if (!holds_placeholder(use, credential))
        return;

    CLEANUP(buffer_free) struct buffer swapped = {0};
    enum wrapping wrapping = binding_wrapping(use->binding, credential);

    credential_swap(use->lease, use->placeholder, credential->text, wrapping, &swapped);
    use->stream->arena.failed |= swapped.failed;
    credential->text = arena_copy(&use->stream->arena, buffer_span(&swapped));
}

static void inject(const struct secret_use *use)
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

/* Records a finding, or with FINDING_NONE the secret's use, and returns whether netd has written
 * the record. That happens once for each connection. It happens again after a revoked secret is
 * restored, because this record is what causes a revocation. */
static bool record_once(const struct secret_use *use, enum finding_kind finding,
                        struct reason reason)
{
    struct stream *stream = use->stream;
    const struct {
        const struct lease *lease;
        uintptr_t finding; /* as wide as the other fields, so that the key has no padding */
        uintptr_t revivals;
    } subject = {.lease = use->lease, .finding = finding, .revivals = use->lease->revivals};
    struct span key = span_bytes(&subject, sizeof subject);
    enum blocking_record_state state = stream_blocking_record_state(stream, key);

    if (state != BLOCKING_RECORD_NONE)
        return state == BLOCKING_RECORD_WRITTEN;

    struct audit_event event = stream_event(stream, finding ? EVENT_FINDING : EVENT_SECRET);

    event.has_verdict = !finding;
    event.verdict = VERDICT_ALLOW;
    event.finding = finding;
    event.severity = finding ? SEVERITY_HIGH : SEVERITY_NONE;
    event.reason = reason;
    event.secrets[event.secret_count++] = use->lease->name;
    stream_send_blocking_record(stream, key, &event);
    return false;
}

static bool is_used(const struct secret_use *use)
{
    return use->is_in_force && (use->has_placeholder || use->binding->inject_header);
}

static void refuse_foreign(const struct secret_use *use)
{
    struct span login = login_of_token(use->lease->name);
    struct reason reason =
        login.len ? reason_with_two(REASON_LOGIN_FOREIGN_CREDENTIAL,
                                    arena_string(&use->stream->arena, login), use->foreign_in)
                  : reason_with_two(REASON_FOREIGN_CREDENTIAL, use->lease->name, use->foreign_in);

    if (record_once(use, FINDING_FOREIGN_CREDENTIAL, reason))
        stream_deny(use->stream, 403, NULL, reason);
}

/* Returns false while the request must wait, and after it is denied. */
static bool check_use(const struct secret_use *use)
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
        if (!record_once(use, FINDING_SECRET_MISUSE, reason))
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

static bool reads_body(const struct binding *binding, const struct stream *stream,
                       enum credential_place place)
{
    return binding_reads_body(binding, place) &&
           (!binding->ignores_misuse || is_in_force(binding, stream));
}

/* A body is held only if a binding reads it, and only if it is small enough. */
static enum filter_step hold_body(struct stream *stream, const struct binding *const *bindings,
                                  const struct head *head, struct span *body)
{
    struct queue *input = &stream->request.input;

    if (head->bodiless)
        return STEP_DONE;
    for (enum credential_place place = body_place(head);
         *bindings && !reads_body(*bindings, stream, place);)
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
    struct swap_state *swapped = context;
    struct stream *stream = swapped->stream;

    fd_close(&socket);
    uplink_forget(&stream->connection->proxy->uplink, &swapped->refresh);
    if (*answer->refreshed)
        stream_fail(stream, reason_with(REASON_REFRESH_FAILED, answer->refreshed));
    connection_advance(stream->connection);
}

/* Returns false while the request must wait, and after it is denied. */
static bool prepare_use(const struct secret_use *use, struct swap_state *swapped)
{
    struct stream *stream = use->stream;
    const char *name = use->lease->name;

    if (use->binding->aws_services && !sigv4_hash_body(stream, &swapped->signing))
        return false;
    if (!swapped->refresh.id && lease_is_due(use->lease) &&
        !texts_contain(swapped->refreshed, span_of(name))) {
        swapped->stream = stream;
        swapped->refresh = (struct waiter){.answered = on_refreshed, .context = swapped};
        texts_add(&stream->arena, &swapped->refreshed, name);
        stream->arena.failed |= result_failed(uplink_ask(
            &stream->connection->proxy->uplink,
            (struct message){.type = MESSAGE_REFRESH, .refresh = name}, &swapped->refresh));
    }
    if (swapped->refresh.id || stream->arena.failed)
        return false;
    /* The session holds the request back until this record is written. */
    record_once(use, FINDING_NONE, reason_of(REASON_NONE));
    return !stream_is_halted(stream);
}

static void apply_use(struct secret_use *use, struct span *body, struct swap_state *swapped)
{
    struct stream *stream = use->stream;

    /* A session cookie could be a foreign credential. Cookies are dropped and not refused, because
     * clients also send back harmless ones. */
    if (use->is_exclusive)
        fields_remove(&stream->request.head.fields, SPAN("cookie"));
    if (!is_used(use))
        return;
    credentials_visit(stream, body, swap_credential, use);
    if (use->binding->inject_header)
        inject(use);
    stream_note_secret(stream, use->lease->name);
    texts_add(&stream->arena, &swapped->names, use->lease->name);
    texts_add(&stream->arena, &swapped->placeholders,
              arena_string(&stream->arena, use->placeholder));
}

/* Checks each secret that the request may use. Returns false while the request must wait, and after
 * it is denied. */
static bool find_uses(struct stream *stream, const struct binding *const *host_bindings,
                      struct span body, struct secret_use *uses, size_t *count)
{
    struct proxy *proxy = stream->connection->proxy;
    bool may_have_strays = may_hold_stray_placeholder(stream, body);

    for (const struct binding *binding = policy_bindings(proxy->policy);
         binding && *count < BINDINGS_MAX; binding = binding->next) {
        bool is_for_host = binding == *host_bindings;
        struct secret_use *use = &uses[*count];

        host_bindings += is_for_host;
        if (!is_for_host && !may_have_strays && !binding->aws_services)
            continue;
        if (!is_for_host && is_expected_stray(binding, stream))
            continue;
        *use = (struct secret_use){.stream = stream,
                                   .binding = binding,
                                   .lease = leases_find(&proxy->leases, binding->name),
                                   .is_in_force = is_in_force(binding, stream),
                                   .is_exclusive = binding->exclusive && is_for_host};
        if (!use->lease || (binding->ignores_misuse && !use->is_in_force))
            continue;
        credentials_visit(stream, &body, inspect_credential, use);
        if (!check_use(use))
            return false;
        ++*count;
    }
    return true;
}

static void expect_body(struct stream *stream, struct swap_state *swapped)
{
    exposure_expect_body(&swapped->exposure, stream);
    body_credentials_expect(&swapped->body_credentials, stream);
}

static void search_body(struct swap_state *swapped, struct span bytes)
{
    exposure_search_body(&swapped->exposure, bytes);
    body_credentials_feed(&swapped->body_credentials, bytes);
}

/* Returns false while the request waits for a finding to be written, and after it is denied. */
static bool body_may_go_on(struct stream *stream, struct swap_state *swapped)
{
    const char *secret = swapped->body_credentials.foreign_to;
    struct lease *lease = secret ? leases_find(&stream->connection->proxy->leases, secret) : NULL;

    if (!exposure_lets_pass(&swapped->exposure) || stream_is_halted(stream))
        return false;
    if (lease)
        refuse_foreign(&(struct secret_use){
            .stream = stream, .lease = lease, .foreign_in = swapped->body_credentials.foreign_in});
    return !lease;
}

static enum filter_step swap_request(struct stream *stream, struct head *head, void *state)
{
    struct swap_state *swapped = state;
    const struct binding *const *host_bindings = connection_bindings(stream->connection);
    struct secret_use uses[BINDINGS_MAX];
    struct span body = SPAN("");
    size_t count = 0;

    stream->arena.failed |= !host_bindings;
    if (!host_bindings || swapped->refresh.id ||
        (swapped->signing.held.len == 0 &&
         hold_body(stream, host_bindings, head, &body) == STEP_WAIT))
        return STEP_WAIT;
    if (stream_is_halted(stream))
        return STEP_DONE;
    if (body.len && !swapped->exposure.stream) {
        expect_body(stream, swapped);
        search_body(swapped, body);
        body_credentials_end(&swapped->body_credentials);
    }
    if ((body.len && !body_may_go_on(stream, swapped)) ||
        !find_uses(stream, host_bindings, body, uses, &count))
        return STEP_WAIT;
    for (size_t i = 0; i < count; i++)
        if (is_used(&uses[i]) && !prepare_use(&uses[i], swapped))
            return STEP_WAIT;

    const char *sent_body = body.data;

    for (size_t i = 0; i < count; i++)
        apply_use(&uses[i], &body, swapped);
    if (body.data != sent_body) {
        queue_clear(&stream->request.input);
        queue_add(&stream->request.input, body);
        head->length = (int64_t)body.len;
    }
    /* Signing comes last, because a signature covers what the other secrets have changed. */
    for (size_t i = 0; i < count; i++)
        if (is_used(&uses[i]) && uses[i].binding->aws_services)
            sigv4_sign_again(stream, uses[i].lease, &swapped->signing);
    /* A held body has been searched already, and may now contain a value that the swap put
     * there. */
    if (body.len || !stream->connection->proxy->leases.first ||
        (head->bodiless && !stream->wants_websocket))
        return STEP_DONE;
    expect_body(stream, swapped);
    return STEP_WANT_BODY;
}

static enum filter_step check_body(struct stream *stream, struct body *body, void *state)
{
    struct swap_state *swapped = state;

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

/* Denies a request that has its secret and has not been sent yet, if that secret was withdrawn. */
static void review(struct stream *stream, void *state)
{
    struct proxy *proxy = stream->connection->proxy;
    const struct swap_state *swapped = state;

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
    struct swap_state *swapped = state;

    if (swapped->refresh.id)
        uplink_forget(&swapped->stream->connection->proxy->uplink, &swapped->refresh);
    sigv4_signing_free(&swapped->signing);
    exposure_free(&swapped->exposure);
    body_credentials_free(&swapped->body_credentials);
}

const struct filter filter_swap = {.state_size = sizeof(struct swap_state),
                                   .request = {.head = swap_request, .body = check_body},
                                   .review = review,
                                   .release = release};
