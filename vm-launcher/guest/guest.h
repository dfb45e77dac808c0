/* The parts of the guest's init. */
#pragma once

#include "base/error.h"
#include "vm-launcher/mux.h"

struct plan {
    struct guest_settings settings;
    const char *hostname;
    const char **volumes;
    struct span ca_bundle;
    struct span java_store;
    struct span chromium_policy;
};

/* root.c: moves into the image, under an overlay on the disk, and writes what the host sent. */
MUST_USE struct result root_set_up(const struct plan *plan, int *disk, struct error *err);
/* Leaves a kept disk whole. Nothing can be written after it. */
void root_finish(const struct plan *plan, int disk);

/* network.c */
MUST_USE struct result network_set_up(const struct guest_settings *settings, struct error *err);
/* To a server in the guest, on whichever address it listens; or -1. */
int network_connect(const struct guest_settings *settings, uint16_t port);
/* Gives what closed sockets still hold a moment to leave. */
void network_drain(void);

/* quotas.c: keeps what jobs start from taking the memory and processes that the init needs. */
MUST_USE struct result quotas_set_up(int disk, const struct guest_settings *settings,
                                     struct error *err);
bool quotas_join(void);
/* Tells the host of limits that were hit, and of work that was done, since the last time. */
void quotas_report(struct mux *mux);

/* programs.c: the kernel's word of each program that starts. */
MUST_USE struct result programs_watch(int *events, struct error *err);
void programs_report(int events, struct mux *mux);

/* jobs.c: serves the host until the main job has ended, and gives its status. */
MUST_USE struct result jobs_serve(struct mux *mux, const struct plan *plan, int disk, int *status,
                                  struct error *err);

/* task.c: in a job's own process. */
_Noreturn void task_run(const int streams[STREAM_COUNT], bool has_terminal);
