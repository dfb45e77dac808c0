/* Loans: a lease's placeholders that live for one command each. */
#include "base/sha256.h"
#include "base/text.h"
#include "vault/lease.h"

#define RUNNING '+'
#define ENDED '-'

/* One entry of a lease's `loans`. It borrows from that buffer. */
struct loan_entry {
    char *mark; /* NULL for no entry */
    struct span placeholder;
    struct span value_hash; /* empty if the loan follows the lease's current value */
};

static struct loan_entry next_loan(struct span *rest)
{
    struct span entry = span_split(rest, '\0');
    struct span text = span_after(entry, 1);
    struct span placeholder = span_split(&text, ' ');

    return (struct loan_entry){
        .mark = (char *)entry.data, .placeholder = placeholder, .value_hash = text};
}

static struct loan_entry find_loan(const struct lease *lease, struct span placeholder)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct loan_entry loan = next_loan(&rest);

        if (span_equal(loan.placeholder, placeholder))
            return loan;
    }
    return (struct loan_entry){0};
}

/* A loan names its value by a hash, because the value's age may differ between the supervisor and
 * the gate. */
static void add_hash(struct buffer *out, struct span value)
{
    struct sha256 digest = sha256_of(value);

    text_as_hex(out, sha256_span(&digest));
}

struct span lease_value_for(const struct lease *lease, struct span placeholder)
{
    struct span wanted = find_loan(lease, placeholder).value_hash;

    if (wanted.len == 0)
        return lease_value(lease);
    for (size_t age = 0; lease_value_at(lease, age).len; age++) {
        CLEANUP(buffer_free) struct buffer hash = {0};

        add_hash(&hash, lease_value_at(lease, age));
        if (span_equal(buffer_span(&hash), wanted))
            return lease_value_at(lease, age);
    }
    return SPAN("");
}

bool lease_lends_value(const struct lease *lease, struct span value)
{
    CLEANUP(buffer_free) struct buffer hash = {0};

    add_hash(&hash, value);
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct loan_entry loan = next_loan(&rest);

        if (*loan.mark == RUNNING && span_equal(loan.value_hash, buffer_span(&hash)))
            return true;
    }
    return false;
}

struct span lease_placeholder_in(const struct lease *lease, struct span text)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct span lent = next_loan(&rest).placeholder;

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
            visit(lease, next_loan(&rest).placeholder, context);
    }
}

enum reason_code lease_lapse_of(const struct lease *lease, struct span placeholder)
{
    const char *mark = find_loan(lease, placeholder).mark;

    if (lease->revoked || placeholder.len == 0 || span_is(placeholder, lease->placeholder))
        return lease_lapse(lease);
    if (!mark || *mark != RUNNING)
        return REASON_SECRET_LOAN_OVER;
    return lease_value_for(lease, placeholder).len ? REASON_NONE : REASON_SECRET_LOAN_VALUE_GONE;
}

struct result lease_lend(struct lease *lease, const char *placeholder, enum loan_value value)
{
    bool keeps_value = value == LOAN_KEEPS_VALUE;
    struct buffer kept = {0};
    size_t count = 1;

    /* The newest loan comes first. */
    buffer_printf(&kept, "%c%s%s", RUNNING, placeholder, keeps_value ? " " : "");
    if (keeps_value)
        add_hash(&kept, lease_value(lease));
    buffer_add_string(&kept, "");
    for (struct span rest = buffer_span(&lease->loans); rest.len; count++) {
        const char *entry = next_loan(&rest).mark;

        if (*entry == RUNNING || count < LEASE_LOANS_MAX)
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
        *mark = ENDED;
}

bool lease_is_lent(const struct lease *lease)
{
    for (struct span rest = buffer_span(&lease->loans); rest.len;)
        if (*next_loan(&rest).mark == RUNNING)
            return true;
    return false;
}
