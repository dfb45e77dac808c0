/* A real credential, and the placeholder that a sandbox holds in its stead. */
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

struct lease {
    char *name;
    char *placeholder;
    bool revoked;
    unsigned revivals;   /* how often it was given a value after being revoked */
    uint64_t expires_ms; /* by clock_ms(); 0 for never */
    uint64_t due_ms;     /* when its source must be asked again; likewise */
    /* Placeholders for one command each: a '+' while that runs, else a '-'; the text; if it stands
     * for a value of its own, a space and that value's hash; a NUL. */
    struct buffer loans;
    struct lease *next;

    /* The rest is vault/'s own. Each of these holds byte strings that must be masked. */
    struct secret *values[LEASE_VALUES_MAX]; /* the current value first, then those before it */
    struct secret *sent_forms[LEASE_SENT_FORMS_MAX];
    size_t reach; /* these two are the widest that it has ever had; see struct form_facts */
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
/* Only before the gate has heard of it. */
MUST_USE struct result lease_set_placeholder(struct lease *lease, const char *placeholder,
                                             struct error *err);
struct lease *leases_find(const struct leases *leases, const char *name);

bool lease_is_due(const struct lease *lease);
/* Why it cannot be used, or REASON_NONE. The reason's detail is the secret's name. */
enum reason_code lease_lapse(const struct lease *lease);

/* Which of its placeholders `text` holds, its own or a loan; else nothing. It is borrowed. */
struct span lease_placeholder_in(const struct lease *lease, struct span text);
/* As lease_lapse(), for any of them. A loan ends with its command, whatever the ttl. */
enum reason_code lease_lapse_of(const struct lease *lease, struct span placeholder);
/* An ended loan is remembered until there is no room, so that its use is refused in words. With
 * `keeps_value` it stands for the current value, whatever the lease is given later. */
MUST_USE struct result lease_lend(struct lease *lease, const char *placeholder, bool keeps_value);
void lease_end_loan(struct lease *lease, const char *placeholder);
bool lease_is_lent(const struct lease *lease);
/* What one of its placeholders stands for. Empty if that value is gone. */
struct span lease_value_for(const struct lease *lease, struct span placeholder);

/* Hands a lease to the gate: `age` 0 has the current value, 1 the one before it, and so on.
 * False if there is no such value. The message borrows from the lease. */
bool lease_message(const struct lease *lease, size_t age, struct message *message);

/* Adds `text` with each real value replaced by its placeholder. Returns whether there was one. */
bool leases_conceal(const struct leases *leases, struct span text, struct buffer *out);

void leases_free(struct leases *leases);

/* For vault/ alone. */
struct span lease_value(const struct lease *lease);
/* Ages are as for lease_message(). Empty if there is no such value. */
struct span lease_value_at(const struct lease *lease, size_t age);
/* A running loan stands for this value. */
bool lease_lends_value(const struct lease *lease, struct span value);
/* The value went out inside `text`, in Base64, after `public_len` bytes that the sandbox chose. The
 * latest few are masked whole. */
void lease_note_sent(struct lease *lease, struct span text, size_t public_len);
/* Their own, and their loans. */
void leases_each_placeholder(const struct leases *leases,
                             void (*visit)(const struct lease *lease, struct span placeholder,
                                           void *context),
                             void *context);
typedef void form_visitor(const struct lease *lease, const struct form *form, void *context);
/* Every byte string that must be masked. */
void lease_each_form(const struct lease *lease, form_visitor *visit, void *context);
