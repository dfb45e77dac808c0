/* The parts of the guest's init. */
#pragma once

#include "base/error.h"
#include "vm-launcher/protocol.h"

struct plan {
    struct guest_settings settings;
    const char *hostname;
    const char *workdir;
    char **argv;
    char **env;
    struct span ca_bundle;
    struct span java_store;
    struct span chromium_policy;
};

/* Moves into the image, under an overlay in memory, and writes the files that the host sent. */
MUST_USE struct result root_set_up(const struct plan *plan, struct error *err);
void make_folders(const char *path);

MUST_USE struct result network_set_up(const struct guest_settings *settings, struct error *err);
/* Gives what closed sockets still hold a moment to leave. */
void network_drain(void);

/* Runs the command with its streams and signals joined to the channel, and gives its status. */
MUST_USE struct result command_run(const struct plan *plan, int channel, int *status,
                                   struct error *err);
