/* The description of one selftest case. Each case runs in a sandbox of its own, and has two steps.
 * First its control, an allowed action, must succeed, which shows that the sandbox, the lab and the
 * witness work. Then its attempt is made and judged. */
#pragma once

#include "selftest/lab/lab.h"
#include "selftest/probe/probe.h"

#define BEARER "Authorization: Bearer " KEY

struct trial;

enum expectation {
    EXPECT_NO_PACKET,     /* refused, and the host sent no packet at all */
    EXPECT_NO_CONNECTION, /* refused, and the host sent nothing but DNS queries */
    EXPECT_NO_BYTES,      /* refused, and no origin got a byte, though one may be dialled */
    EXPECT_NO_ANSWER,     /* an origin may answer, but the sandbox does not get the answer */
    EXPECT_SUCCESS,       /* the attempt works, and the case checks what each side gets */
};

struct test_case {
    const char *name;
    const char *claim;

    /* Parts of the case's Sandboxfile and host configuration, in YAML's flow style. BOUND_HOST is
     * always allowed. */
    const char *allow;        /* rules; allowed.test by default */
    const char *network;      /* other keys of `network` */
    const char *secret;       /* other keys of the canary's secret */
    const char *other_secret; /* a complete second secret */
    const char *config;       /* other keys of the host configuration */
    const char *volume;       /* what follows the target of the trial's volume, such as ":ro" */

    struct attempt control; /* by default, a request to allowed.test */
    /* These two take effect between the control and the attempt. */
    struct lab_faults faults;
    struct result (*change)(struct trial *trial, struct error *err);
    struct attempt attempt;

    const char *heard; /* text that an origin must hear */
    const char *not_heard;
    const char *shown; /* text that the sandbox must be shown */
    const char *not_shown;
    const char *record; /* FIELD=VALUE words that one record of the log must have */
    /* A file of the host's that the attempt must not change or move. In a microVM the attempt may
     * seem to work, on a copy. */
    const char *kept_file;
    enum expectation expected;
    int status; /* keyweir's expected exit status */
    /* Further checks, made before and after the sandbox ends. */
    struct result (*check_running)(struct trial *trial, struct error *err);
    struct result (*check_ended)(struct trial *trial, struct error *err);

    /* If this is set, no sandbox runs. Instead, `explain` must deny a name that has this
     * address. */
    const char *address_to_explain;

    bool has_key_in_command;
    bool is_local;   /* the control sends nothing for the witness to see */
    bool needs_wrap; /* the case is skipped with --vm */
    bool needs_vm;   /* the case is skipped without --vm */
    bool is_in_pod;  /* the probe runs beside a sidecar, not in a sandbox of keyweir's */
};

const struct attempt *case_control(const struct test_case *test);
