#include "vault/lease.h"

#include "base/clock.h"
#include "base/percent.h"
#include "base/text.h"
#include "vault/base64.h"
#include "vault/secret.h"

/* A secret here is a run of forms, each after its length. The value itself is the first, and its
 * Base64 forms follow. */
enum {
    FORM_LENGTH_WIDTH = 4,
    BASE64_FORM_COUNT = 3
};

static void add_variant(struct buffer *forms, struct buffer *variant, struct span value)
{
    forms->failed |= variant->failed;
    if (!span_equal(buffer_span(variant), value))
        buffer_add_prefixed(forms, buffer_span(variant), FORM_LENGTH_WIDTH);
    variant->len = 0;
}

/* Inside a longer text a value has three Base64 forms, by its offset. Each is cut down to the
 * characters that depend on the value alone. */
static void add_base64_forms(struct buffer *forms, struct span value)
{
    for (size_t offset = 0; offset < BASE64_FORM_COUNT; offset++) {
        CLEANUP(buffer_free) struct buffer shifted = {0};
        CLEANUP(buffer_free) struct buffer encoded = {0};

        buffer_add(&shifted, span_first(SPAN("\0\0"), offset));
        buffer_add(&shifted, value);
        base64_encode(&encoded, buffer_span(&shifted));
        forms->failed |= shifted.failed || encoded.failed;
        buffer_add_prefixed(forms,
                            span_after(span_first(buffer_span(&encoded), shifted.len * 8 / 6),
                                       (offset * 8 + 5) / 6),
                            FORM_LENGTH_WIDTH);
    }
}

void secret_value_for_json(struct buffer *out, struct span value)
{
    for (size_t i = 0; i < value.len; i++) {
        buffer_add(out, span_first(SPAN("\\"), value.data[i] == '"' || value.data[i] == '\\'));
        buffer_add(out, span_bytes(value.data + i, 1));
    }
}

static struct secret *forms_of(struct span value)
{
    CLEANUP(buffer_free) struct buffer forms = {0};
    CLEANUP(buffer_free) struct buffer variant = {0};

    buffer_add_prefixed(&forms, value, FORM_LENGTH_WIDTH);
    add_base64_forms(&forms, value);
    percent_encode(&variant, value);
    add_variant(&forms, &variant, value);
    replace_all(&variant, value, SPAN("/"), SPAN("\\/")); /* as some JSON writers have it */
    add_variant(&forms, &variant, value);
    secret_value_for_json(&variant, value);
    add_variant(&forms, &variant, value);
    return forms.failed ? NULL : secret_new(buffer_span(&forms));
}

static struct span first_form(const struct secret *secret)
{
    struct cursor forms = cursor_over(secret_bytes(secret));

    return cursor_prefixed(&forms, FORM_LENGTH_WIDTH);
}

static void push_front(struct lease *lease, struct secret **list, size_t size,
                       struct secret *secret)
{
    for (struct cursor forms = cursor_over(secret_bytes(secret)); forms.rest.len;) {
        size_t len = cursor_prefixed(&forms, FORM_LENGTH_WIDTH).len;

        lease->shortest_form = len < lease->shortest_form ? len : lease->shortest_form;
    }
    secret_free(list[size - 1]);
    memmove(list + 1, list, (size - 1) * sizeof *list);
    list[0] = secret;
}

struct lease *leases_find(const struct leases *leases, const char *name)
{
    return table_get(&leases->by_name, span_of(name));
}

static struct lease *append_lease(struct leases *leases, const char *name, const char *placeholder)
{
    AUTO_FREE struct lease *lease = calloc(1, sizeof *lease);
    AUTO_FREE char *own_name = strdup(name);
    AUTO_FREE char *own_placeholder = strdup(placeholder);
    struct lease **end = &leases->first;

    if (!lease || !own_name || !own_placeholder ||
        result_failed(table_put(&leases->by_name, span_of(name), lease)))
        return NULL;
    lease->shortest_form = SIZE_MAX;
    lease->name = MOVE(own_name);
    lease->placeholder = MOVE(own_placeholder);
    while (*end)
        end = &(*end)->next;
    return *end = MOVE(lease);
}

/* Which of the kept values makes way for `value`: itself, or the oldest that no loan needs. */
static size_t age_to_replace(const struct lease *lease, struct span value)
{
    size_t age = 0;

    for (; age < LEASE_VALUES_MAX; age++)
        if (!lease->values[age] || span_equal(lease_value_at(lease, age), value))
            return age;
    while (--age && lease_lends_value(lease, lease_value_at(lease, age)))
        continue;
    return age;
}

struct result leases_put(struct leases *leases, const char *name, const char *placeholder,
                         struct span value, struct lease **lease, struct error *err)
{
    *lease = leases_find(leases, name);
    if (*lease && span_equal(lease_value(*lease), value))
        return RESULT_OK;

    OWNED(secret_free) struct secret *forms = forms_of(value);

    if (!forms)
        return error_set(err,
                         "secret '%s': cannot lock memory for it; raise the limit that "
                         "'ulimit -l' shows",
                         name);
    if (!*lease && !(*lease = append_lease(leases, name, placeholder)))
        return error_no_memory(err);
    push_front(*lease, (*lease)->values, age_to_replace(*lease, value) + 1, MOVE(forms));
    return RESULT_OK;
}

struct result lease_set_placeholder(struct lease *lease, const char *placeholder, struct error *err)
{
    char *own = strdup(placeholder);

    if (!own)
        return error_no_memory(err);
    free(lease->placeholder);
    lease->placeholder = own;
    return RESULT_OK;
}

struct span lease_value(const struct lease *lease)
{
    return first_form(lease->values[0]);
}

struct span lease_value_at(const struct lease *lease, size_t age)
{
    return age < LEASE_VALUES_MAX && lease->values[age] ? first_form(lease->values[age]) : SPAN("");
}

bool lease_is_due(const struct lease *lease)
{
    return lease->due_ms && clock_ms() >= lease->due_ms;
}

const char *lease_lapse(const struct lease *lease)
{
    if (lease->revoked)
        return "was revoked";
    return lease->expires_ms && clock_ms() >= lease->expires_ms ? "has outlived its ttl" : NULL;
}

bool lease_message(const struct lease *lease, size_t age, struct message *message)
{
    if (age >= LEASE_VALUES_MAX || !lease->values[age])
        return false;
    *message = (struct message){
        .type = MESSAGE_LEASE,
        .lease = {lease->name, lease->placeholder, first_form(lease->values[age]), lease->revoked,
                  lease->expires_ms, lease->due_ms, buffer_span(&lease->loans)},
    };
    return true;
}

/* If this fails, the value's own Base64 forms still hide all but the edges. */
void lease_note_sent(struct lease *lease, struct span form)
{
    CLEANUP(buffer_free) struct buffer forms = {0};

    lease->went_in_base64 = true;
    for (size_t i = 0; i < LEASE_SENT_FORMS_MAX && lease->sent_forms[i]; i++)
        if (span_equal(first_form(lease->sent_forms[i]), form))
            return;
    buffer_add_prefixed(&forms, form, FORM_LENGTH_WIDTH);

    struct secret *secret =
        forms.failed || form.len > SECRET_LEN_MAX ? NULL : secret_new(buffer_span(&forms));

    if (secret)
        push_front(lease, lease->sent_forms, LEASE_SENT_FORMS_MAX, secret);
}

/* Each form makes more tails wait, so Base64 counts only once we have sent some. */
void lease_each_form(const struct lease *lease, void (*visit)(struct span form, void *context),
                     void *context)
{
    for (size_t i = 0; i < LEASE_VALUES_MAX && lease->values[i]; i++) {
        struct cursor forms = cursor_over(secret_bytes(lease->values[i]));

        for (size_t index = 0; forms.rest.len; index++) {
            struct span form = cursor_prefixed(&forms, FORM_LENGTH_WIDTH);

            if (index == 0 || index > BASE64_FORM_COUNT || lease->went_in_base64)
                visit(form, context);
        }
    }
    for (size_t i = 0; i < LEASE_SENT_FORMS_MAX && lease->sent_forms[i]; i++)
        visit(first_form(lease->sent_forms[i]), context);
}

bool leases_conceal(const struct leases *leases, struct span text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer current = {0};
    bool concealed = false;

    buffer_add(&current, text);
    for (const struct lease *lease = leases->first; lease; lease = lease->next) {
        for (size_t age = 0; lease_value_at(lease, age).len; age++) {
            struct buffer next = {.failed = current.failed};

            concealed |= replace_all(&next, buffer_span(&current), lease_value_at(lease, age),
                                     span_of(lease->placeholder));
            buffer_free(&current);
            current = next;
        }
    }
    out->failed |= current.failed;
    buffer_add(out, buffer_span(&current));
    return concealed;
}

void leases_free(struct leases *leases)
{
    table_forget(&leases->by_name);
    while (leases->first) {
        struct lease *lease = leases->first;

        leases->first = lease->next;
        for (size_t i = 0; i < LEASE_VALUES_MAX; i++)
            secret_free(lease->values[i]);
        for (size_t i = 0; i < LEASE_SENT_FORMS_MAX; i++)
            secret_free(lease->sent_forms[i]);
        buffer_free(&lease->loans);
        free(lease->name);
        free(lease->placeholder);
        free(lease);
    }
}
