/* How long a lease's placeholders work: its own, and its loans, which live for one command each. */
#include "base/clock.h"
#include "vault/lease_private.h"

static struct loan_entry find_loan(const struct lease *lease, struct span placeholder)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct loan_entry loan = loan_next(&rest);

        if (span_equal(loan.placeholder, placeholder))
            return loan;
    }
    return (struct loan_entry){0};
}

struct span lease_value_for(const struct lease *lease, struct span placeholder)
{
    struct span wanted = find_loan(lease, placeholder).value_hash;

    if (wanted.len == 0)
        return lease_value(lease);
    for (size_t age = 0; lease_value_at(lease, age).len; age++) {
        CLEANUP(buffer_free) struct buffer hash = {0};

        loan_add_hash(&hash, lease_value_at(lease, age));
        if (span_equal(buffer_span(&hash), wanted))
            return lease_value_at(lease, age);
    }
    return SPAN("");
}

struct span lease_placeholder_in(const struct lease *lease, struct span text)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct span lent = loan_next(&rest).placeholder;

        if (span_find(text, lent))
            return lent;
    }
    return span_of(span_find(text, span_of(lease->placeholder)) ? lease->placeholder : NULL);
}

void leases_each_placeholder(const struct leases *leases,
                             void (*visit)(const struct lease *lease, struct span placeholder,
                                           void *context),
                             void *context)
{
    for (const struct lease *lease = leases->first; lease; lease = lease->next) {
        visit(lease, span_of(lease->placeholder), context);
        for (struct span rest = buffer_span(&lease->loans); rest.len;)
            visit(lease, loan_next(&rest).placeholder, context);
    }
}

bool lease_is_due(const struct lease *lease)
{
    return lease->due_ms && clock_ms() >= lease->due_ms;
}

enum reason_code lease_lapse(const struct lease *lease)
{
    if (lease->revoked)
        return REASON_SECRET_IS_REVOKED;
    return lease->expires_ms && clock_ms() >= lease->expires_ms ? REASON_SECRET_EXPIRED
                                                                : REASON_NONE;
}

enum reason_code lease_lapse_of(const struct lease *lease, struct span placeholder)
{
    const char *mark = find_loan(lease, placeholder).mark;

    if (lease->revoked || placeholder.len == 0 || span_is(placeholder, lease->placeholder))
        return lease_lapse(lease);
    if (!mark || *mark != LOAN_RUNNING)
        return REASON_SECRET_LOAN_OVER;
    return lease_value_for(lease, placeholder).len ? REASON_NONE : REASON_SECRET_LOAN_VALUE_GONE;
}

struct result lease_lend(struct lease *lease, const char *placeholder, enum loan_value value)
{
    bool keeps_value = value == LOAN_KEEPS_VALUE;
    struct buffer kept = {0};
    size_t count = 1;

    /* The newest loan comes first. */
    buffer_printf(&kept, "%c%s%s", LOAN_RUNNING, placeholder, keeps_value ? " " : "");
    if (keeps_value)
        loan_add_hash(&kept, lease_value(lease));
    buffer_add_string(&kept, "");
    for (struct span rest = buffer_span(&lease->loans); rest.len; count++) {
        const char *entry = loan_next(&rest).mark;

        if (*entry == LOAN_RUNNING || count < LEASE_LOANS_MAX)
            buffer_add_string(&kept, entry);
    }

    bool is_whole = !kept.failed;

    buffer_free(is_whole ? &lease->loans : &kept);
    if (is_whole)
        lease->loans = kept;
    return result_from(is_whole);
}

void lease_end_loan(struct lease *lease, const char *placeholder)
{
    char *mark = find_loan(lease, span_of(placeholder)).mark;

    if (mark)
        *mark = LOAN_ENDED;
}

bool lease_is_lent(const struct lease *lease)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;)
        if (*loan_next(&rest).mark == LOAN_RUNNING)
            return true;
    return false;
}
