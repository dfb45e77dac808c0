/* A lease is a real credential, with the placeholder that the sandbox holds in its place.
 * A loan is a further placeholder for a lease, which works only while one command runs. */
#pragma once

#include "base/table.h"
#include "ipc/message.h"
#include "vault/finder.h"

enum {
    SECRET_LEN_MIN = 8,
    SECRET_LEN_MAX = 16384,
    LEASE_VALUES_MAX = 64,
    LEASE_SENT_FORMS_MAX = 8,
    LEASE_LOANS_MAX = 64,
    LOAN_LEN_MAX = 256,
    /* An `expires_ms` that has always passed, so that the lease's own placeholder does not work. */
    LEASE_EXPIRED_MS = 1,
};

enum loan_value {
    LOAN_FOLLOWS_LEASE, /* the loan stands for whatever value the lease has at each use */
    LOAN_KEEPS_VALUE,   /* the loan is tied to the value that the lease has now */
};

struct lease {
    char *name;
    char *placeholder;
    bool revoked;
    unsigned revivals;   /* how often it was given a value after being revoked */
    uint64_t expires_ms; /* by clock_ms(); 0 for never */
    uint64_t due_ms;     /* when its source must be asked again, by clock_ms(); 0 for never */
    /* The loans, as they travel to the gate. Each has: '+' while its command runs, else '-'; the
     * placeholder; if the loan is tied to one value, a space and that value's hash; a NUL. */
    struct buffer loans;
    struct lease *next;

    /* The rest is private to vault/. Each secret holds the forms of one text that must be masked.
     */
    struct secret *values[LEASE_VALUES_MAX]; /* the current value first, then those before it */
    struct secret *sent_forms[LEASE_SENT_FORMS_MAX];
    /* The largest that any of its values has had; see struct form_facts. */
    size_t reach;
    enum alphabet alphabet;
    struct finder *finder; /* one for the whole list */
};

/* A zeroed list is empty. A lease stays where it is until the list is freed. */
struct leases {
    struct lease *first;
    struct table by_name;
};

/* Adds a lease, or gives the one of that name a new value. The old value is still masked. */
MUST_USE struct result leases_put(struct leases *leases, const char *name, const char *placeholder,
                                  struct span value, struct lease **lease, struct error *err);
/* Undoes the last leases_put() that gave the lease a new value. That value is still masked. */
void lease_restore_previous_value(struct lease *lease);
/* Call this only before the gate has the lease. */
MUST_USE struct result lease_set_placeholder(struct lease *lease, const char *placeholder,
                                             struct error *err);
struct lease *leases_find(const struct leases *leases, const char *name);

bool lease_is_due(const struct lease *lease);
/* Why the lease cannot be used, or REASON_NONE. The reason's detail is the secret's name. */
enum reason_code lease_lapse(const struct lease *lease);

/* The lease's own placeholder or one of its loans, if `text` holds one; else an empty span. The
 * result borrows from the lease. */
struct span lease_placeholder_in(const struct lease *lease, struct span text);
/* As lease_lapse(), for the lease's own placeholder or a loan. A loan ends with its command,
 * whatever the ttl. */
enum reason_code lease_lapse_of(const struct lease *lease, struct span placeholder);
/* Adds a loan. An ended loan is remembered while there is room, so that a refusal can give the
 * reason. */
MUST_USE struct result lease_lend(struct lease *lease, const char *placeholder,
                                  enum loan_value value);
void lease_end_loan(struct lease *lease, const char *placeholder);
bool lease_is_lent(const struct lease *lease);
/* The value that one of the lease's placeholders stands for. Empty if that value is gone. */
struct span lease_value_for(const struct lease *lease, struct span placeholder);

/* Makes the message that gives a lease to the gate. `age` 0 means the current value, 1 the value
 * before it, and so on. False if there is no such value. The message borrows from the lease. */
bool lease_message(const struct lease *lease, size_t age, struct message *message);

/* The receiving side of lease_message(). */
MUST_USE struct result leases_update(struct leases *leases, const struct message *message,
                                     struct error *err);

/* Adds `text` with each real value replaced by its placeholder. Returns whether there was one. */
bool leases_conceal(const struct leases *leases, struct span text, struct buffer *out);

void leases_free(struct leases *leases);

/* For vault/ alone. */
struct span lease_value(const struct lease *lease);
/* Ages are as for lease_message(). Empty if there is no such value. */
struct span lease_value_at(const struct lease *lease, size_t age);
/* Notes that the value was sent inside the Base64 `text`, after `public_len` bytes that the sandbox
 * chose. The latest LEASE_SENT_FORMS_MAX such texts are masked whole. */
void lease_note_sent(struct lease *lease, struct span text, size_t public_len);
/* Visits each lease's own placeholder and its loans. */
void leases_each_placeholder(const struct leases *leases,
                             void (*visit)(const struct lease *lease, struct span placeholder,
                                           void *context),
                             void *context);
typedef void form_visitor(const struct lease *lease, const struct form *form, void *context);
/* Visits every byte string that must be masked. */
void lease_each_form(const struct lease *lease, form_visitor *visit, void *context);
