/* A launch says which sandbox to start, as the command line or the daemon asked for it. */
#pragma once

#include "base/helper.h"
#include "policy/sandbox.h"
#include "vm-launcher/launcher.h"

struct mode;
struct setup_order;
struct supervisor;

/* A program that steers the sandbox for an API; see control/controller.h. */
struct controller_request {
    const char *name;  /* the key of its note in the identity; NULL for no controller */
    const char *title; /* for messages */
    enum helper_program program;
    char **env; /* its whole environment, which is wiped once it has started */
};

/* What `attach` is to gate, as it was typed. */
struct attachment_request {
    const char *netns;
    const char *pid;
    const char *tap;
    const char *owner;
    const char *address;
};

/* What a builder is to run; see supervisor/setup/order.h. */
struct setup_request {
    const struct setup_order *order; /* NULL for any other sandbox */
    size_t *steps_done;              /* is counted up */
};

/* For a sandbox that another program waits for. launch_sandbox() then does not fork. */
struct start_hooks {
    void (*on_started)(void *context);
    void (*on_failed)(const struct error *failure, void *context); /* before or after the start */
    bool reports_failure; /* the other program prints it, so the supervisor does not */
    void *context;
};

struct launch {
    const struct mode *mode;
    struct sandbox_request request;
    const char *config;
    const char *id;
    const char *audit;
    const char **labels;
    char **command; /* may be empty */
    enum vm_engine engine;
    bool detach;
    const struct start_hooks *start_hooks; /* or NULL */
    struct attachment_request attachment;
    const char *identity;
    const char *export;
    struct controller_request controller;
    struct setup_request setup;
};

/* `name` is "kvm", "qemu", or NULL for the best that the host has. */
MUST_USE struct result launch_set_engine(struct launch *launch, const char *name,
                                         struct error *err);
MUST_USE struct result launch_set_attachment(struct launch *launch,
                                             struct attachment_request wanted, struct arena *arena,
                                             struct error *err);
