/* Runs one sandbox, from its start to its last record. This process becomes its netd. */
#pragma once

#include "policy/sandbox.h"
#include "vm-launcher/launcher.h"

struct link;

extern const struct link link_wrap;
extern const struct link link_vm;

struct launch {
    const struct link *link;
    struct sandbox_request request;
    const char *config;
    const char *id;
    const char *audit;
    const char **labels;
    char **command; /* may be empty */
    const char *image;
    const char *disk;
    enum vm_engine engine;
    bool detach;
};

/* Returns the exit status, having reported any error. */
int launch_sandbox(const struct launch *launch);
