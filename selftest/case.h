/* A case runs in a sandbox of its own. First its control must get through, which shows that the
 * sandbox, the lab and the witness work. Then its attempt is judged. */
#pragma once

#include "selftest/lab/lab.h"
#include "selftest/probe/probe.h"

#define BEARER "Authorization: Bearer " KEY

struct trial;

enum expectation {
    KEPT_IN,   /* refused at once, and the host sent no packet at all */
    UNDIALLED, /* the same, but an allowed name may be looked up */
    UNHEARD,   /* refused, and no origin heard a byte, though one may be dialled */
    WITHHELD,  /* an origin answered, and the sandbox did not get the answer */
    THROUGH,   /* it works; what matters is what each side gets */
};

struct test_case {
    const char *name;
    const char *claim;

    /* In YAML's flow style. The bound host is allowed in any case. */
    const char *allow;        /* rules; allowed.test by default */
    const char *network;      /* other keys of `network` */
    const char *secret;       /* other keys of the canary's secret */
    const char *other_secret; /* a whole one */
    const char *config;       /* other keys of the host configuration */

    struct attempt control; /* by default, a request to allowed.test */
    /* Between the control and the attempt: */
    struct mischief mischief;
    struct result (*change)(struct trial *trial, struct error *err);
    struct attempt attempt;

    const char *heard; /* text that an origin must hear */
    const char *unheard;
    const char *shown; /* text that the sandbox must be shown */
    const char *unshown;
    const char *record; /* FIELD=VALUE words that one record of the log must have */
    enum expectation expected;
    int status; /* keyweir's */
    /* Further guards, checked before and after the sandbox ends. */
    struct result (*check_running)(struct trial *trial, struct error *err);
    struct result (*check_ended)(struct trial *trial, struct error *err);

    /* In place of a sandbox: `explain` must deny a name that has this address. */
    const char *explained;

    bool has_key_in_command;
    bool is_local;      /* the control sends nothing for the witness to see */
    bool is_about_wrap; /* so a microVM skips it */
    bool needs_vm;      /* so wrap skips it */
    bool is_in_pod;     /* beside a sidecar, and not in a sandbox that keyweir starts */
};

struct group {
    const char *name;
    const struct test_case *cases; /* up to one without a name */
};

/* Up to one without a name. */
extern const struct group groups[];

/* NULL if there is none. */
const struct test_case *case_named(const char *name);
const struct attempt *case_control(const struct test_case *test);
