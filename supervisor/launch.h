/* Runs one sandbox, from its start to its last record. This process becomes its netd. */
#pragma once

#include "policy/sandbox.h"
#include "vm-launcher/launcher.h"

struct mode;
struct supervisor;

extern const struct mode mode_wrap;
extern const struct mode mode_run;
extern const struct mode mode_attach;
extern const struct mode mode_sidecar;

/* An API that runs inside netd, and changes its policy. Each gets `context`. */
struct attendant {
    /* Before the spec is resolved, so it may change `config`. */
    struct result (*prepare)(void *context, struct supervisor *supervisor,
                             struct host_config *config, struct error *err);
    /* Once the rules hold. */
    struct result (*start)(void *context, struct error *err);
    void (*release)(void *context);
    void *context;
};

/* What `attach` is to gate, as it was typed. */
struct attachment_request {
    const char *netns;
    const char *pid;
    const char *tap;
    const char *owner;
    const char *address;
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
    struct attachment_request attachment;
    const char *identity;
    const char *export;
    struct attendant attendant; /* or zeros */
};

/* Returns the exit status, having reported any error. */
int launch_sandbox(const struct launch *launch);
