/* A lease's placeholders that live for one command each. */
#include "vault/lease.h"

#define RUNNING '+'
#define ENDED '-'

/* Gives its mark and its text. */
static struct span next_loan(struct span *rest)
{
    return span_split(rest, '\0');
}

static char *find_mark(const struct lease *lease, struct span placeholder)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct span loan = next_loan(&rest);

        if (span_equal(span_after(loan, 1), placeholder))
            return (char *)loan.data;
    }
    return NULL;
}

struct span lease_placeholder_in(const struct lease *lease, struct span text)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct span lent = span_after(next_loan(&rest), 1);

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
            visit(lease, span_after(next_loan(&rest), 1), context);
    }
}

const char *lease_lapse_of(const struct lease *lease, struct span placeholder)
{
    const char *mark = find_mark(lease, placeholder);

    if (lease->revoked || placeholder.len == 0 || span_is(placeholder, lease->placeholder))
        return lease_lapse(lease);
    return mark && *mark == RUNNING ? NULL : "was lent to a command that has ended";
}

struct result lease_lend(struct lease *lease, const char *placeholder)
{
    struct buffer kept = {0};
    size_t count = 1;

    /* The newest come first. */
    buffer_add_number(&kept, RUNNING, 1);
    buffer_add_string(&kept, placeholder);
    for (struct span rest = buffer_span(&lease->loans); rest.len; count++) {
        struct span loan = next_loan(&rest);

        if (loan.data[0] == RUNNING || count < LEASE_LOANS_MAX)
            buffer_add_string(&kept, loan.data);
    }

    bool is_whole = !kept.failed;

    buffer_free(is_whole ? &lease->loans : &kept);
    if (is_whole)
        lease->loans = kept;
    return result_from(is_whole);
}

void lease_end_loan(struct lease *lease, const char *placeholder)
{
    char *mark = find_mark(lease, span_of(placeholder));

    if (mark)
        *mark = ENDED;
}

bool lease_is_lent(const struct lease *lease)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;)
        if (next_loan(&rest).data[0] == RUNNING)
            return true;
    return false;
}
