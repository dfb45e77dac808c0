/* The steps of a setup run under a supervisor of their own, the builder, which holds no secret. An
 * order is what the builder is to do. */
#pragma once

#include "supervisor/launch.h"

/* `keyweir setup` starts with these. */
enum builder_fd {
    BUILDER_FD_ORDER = 3,
    BUILDER_FD_ANSWER,
    BUILDER_FD_IMAGE,
    /* The file for the new image, or else the kept disk on which the steps run. */
    BUILDER_FD_TARGET,
    BUILDER_FD_COUNT,
};

struct setup_order {
    const char *title;
    const char *const *steps;
    size_t first_step; /* a kept disk has had those before it */
    const char *user;  /* or NULL for the image's */
    const char *const *env;
    const char *disk; /* the kept disk's name, or NULL */
    /* A caller of the API does not, and gets a failed step's last lines in the error. */
    bool caller_sees_output;
    bool may_expect_volumes; /* the steps are the user's own, and the sandbox has volumes */

    /* As in struct launch. */
    const char *sandboxfile; /* its text, with only the network and the quotas */
    const char **allow;
    const char *tenant;
    const char *config;
    const char *id;
    const char **labels;
    enum vm_engine engine;
};

struct setup_answer {
    size_t steps_done; /* with those before `first_step` */
    bool has_failed;
    struct error failure;
};

/* A decoded order points into `bytes` and `arena`. */
void setup_order_encode(struct buffer *out, const struct setup_order *order);
MUST_USE struct result setup_order_decode(struct span bytes, struct arena *arena,
                                          struct setup_order *order);
void setup_answer_encode(struct buffer *out, const struct setup_answer *answer);
MUST_USE struct result setup_answer_decode(struct span bytes, struct setup_answer *answer);
