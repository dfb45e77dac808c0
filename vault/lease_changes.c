/* Gives a lease new values, with every form in which they must be masked. */
#include "vault/lease_private.h"

struct result leases_put(struct leases *leases, const char *name, const char *placeholder,
                         struct span value, struct lease **lease, struct error *err)
{
    CLEANUP(buffer_free) struct buffer forms = {0};

    forms_add_all(&forms, value, span_of(placeholder));
    if (forms.failed)
        return error_no_memory(err);
    return leases_put_forms(leases, name, placeholder, buffer_span(&forms), lease, err);
}

void lease_restore_previous_value(struct lease *lease)
{
    struct secret *latest = lease->values[0];

    if (!lease->values[1])
        return;
    lease->values[0] = lease->values[1];
    lease->values[1] = latest;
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

/* If this fails, the value's own Base64 forms still mask all of `text` but its edges. */
void lease_note_sent(struct lease *lease, struct span text, size_t public_len)
{
    CLEANUP(buffer_free) struct buffer forms = {0};
    struct form value = first_form(lease->values[0]);

    for (size_t i = 0; i < LEASE_SENT_FORMS_MAX && lease->sent_forms[i]; i++)
        if (span_equal(first_form(lease->sent_forms[i]).text, text))
            return;
    forms_add_around(&forms, &value, text, public_len);

    struct secret *secret =
        text.len > SECRET_LEN_MAX || forms.failed ? NULL : secret_new(buffer_span(&forms));

    if (secret)
        lease_push_forms(lease, lease->sent_forms, LEASE_SENT_FORMS_MAX, secret);
}
