/* The list of leases, and the current and earlier values of each. */
#include "vault/lease.h"

#include "base/text.h"
#include "vault/lease_private.h"

struct form first_form(const struct secret *secret)
{
    struct cursor forms = cursor_over(secret_bytes(secret));

    return forms_next(&forms);
}

void lease_push_forms(struct lease *lease, struct secret **list, size_t size, struct secret *secret)
{
    struct form_facts facts = first_form(secret).facts;

    lease->reach = facts.reach > lease->reach ? facts.reach : lease->reach;
    lease->alphabet = facts.alphabet > lease->alphabet ? facts.alphabet : lease->alphabet;
    secret_free(list[size - 1]);
    memmove(list + 1, list, (size - 1) * sizeof *list);
    list[0] = secret;
    finder_outdate(lease->finder);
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
    OWNED(finder_free) struct finder *finder = leases->first ? NULL : finder_new(lease);
    struct lease **end = &leases->first;

    if (!lease || (!leases->first && !finder) || !own_name || !own_placeholder ||
        result_failed(table_put(&leases->by_name, span_of(name), lease)))
        return NULL;
    lease->finder = leases->first ? leases->first->finder : MOVE(finder);
    lease->name = MOVE(own_name);
    lease->placeholder = MOVE(own_placeholder);
    while (*end)
        end = &(*end)->next;
    return *end = MOVE(lease);
}

/* The age of the kept value that makes way for `value`: an equal one, or else the oldest that no
 * loan needs. */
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

struct result leases_put_forms(struct leases *leases, const char *name, const char *placeholder,
                               struct span forms, struct lease **lease, struct error *err)
{
    struct span value = forms_next(&(struct cursor){.rest = forms}).text;

    *lease = leases_find(leases, name);
    if (*lease && span_equal(lease_value(*lease), value))
        return RESULT_OK;

    OWNED(secret_free) struct secret *kept = secret_new(forms);

    if (!kept)
        return error_set(err,
                         "secret '%s': cannot lock memory for it; raise the limit that "
                         "'ulimit -l' shows",
                         name);
    if (!*lease && !(*lease = append_lease(leases, name, placeholder)))
        return error_no_memory(err);
    lease_push_forms(*lease, (*lease)->values, age_to_replace(*lease, value) + 1, MOVE(kept));
    return RESULT_OK;
}

struct span lease_value(const struct lease *lease)
{
    return first_form(lease->values[0]).text;
}

struct span lease_value_at(const struct lease *lease, size_t age)
{
    return age < LEASE_VALUES_MAX && lease->values[age] ? first_form(lease->values[age]).text
                                                        : SPAN("");
}

bool lease_message(const struct lease *lease, size_t age, struct message *message)
{
    if (age >= LEASE_VALUES_MAX || !lease->values[age])
        return false;
    *message = (struct message){
        .type = MESSAGE_LEASE,
        .lease = {.name = lease->name,
                  .placeholder = lease->placeholder,
                  .forms = secret_bytes(lease->values[age]),
                  .revoked = lease->revoked,
                  .expires_ms = lease->expires_ms,
                  .due_ms = lease->due_ms,
                  .loans = buffer_span(&lease->loans)},
    };
    return true;
}

struct result leases_update(struct leases *leases, const struct message *message, struct error *err)
{
    struct lease *lease;

    TRY(leases_put_forms(leases, message->lease.name, message->lease.placeholder,
                         message->lease.forms, &lease, err));
    lease->revivals += lease->revoked && !message->lease.revoked;
    lease->revoked = message->lease.revoked;
    lease->expires_ms = message->lease.expires_ms;
    lease->due_ms = message->lease.due_ms;
    lease->loans.len = 0;
    buffer_add(&lease->loans, message->lease.loans);
    return lease->loans.failed ? error_no_memory(err) : RESULT_OK;
}

static void visit_forms(const struct lease *lease, const struct secret *secret, form_visitor *visit,
                        void *context)
{
    for (struct cursor forms = cursor_over(secret_bytes(secret)); forms.rest.len;) {
        struct form form = forms_next(&forms);

        visit(lease, &form, context);
    }
}

void lease_each_form(const struct lease *lease, form_visitor *visit, void *context)
{
    for (size_t i = 0; i < LEASE_VALUES_MAX && lease->values[i]; i++)
        visit_forms(lease, lease->values[i], visit, context);
    for (size_t i = 0; i < LEASE_SENT_FORMS_MAX && lease->sent_forms[i]; i++)
        visit_forms(lease, lease->sent_forms[i], visit, context);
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
    finder_free(leases->first ? leases->first->finder : NULL);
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
