/* Runs one sandbox, from its start to its last record. This process becomes its netd. */
#pragma once

#include "base/helper.h"
#include "policy/sandbox.h"
#include "vm-launcher/launcher.h"

struct mode;
struct supervisor;

extern const struct mode mode_wrap;
extern const struct mode mode_run;
extern const struct mode mode_attach;
extern const struct mode mode_sidecar;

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
    struct controller_request controller;
};

/* Returns the exit status, having reported any error. */
int launch_sandbox(const struct launch *launch);
