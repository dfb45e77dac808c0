/* The parts of the guest's init. */
#pragma once

#include "base/error.h"
#include "vm-launcher/mux.h"

/* Descriptors that the init keeps for good. */
struct storage {
    int disk;  /* the root of its file system */
    int share; /* the folder in which the host serves all volumes, or -1 */
};

/* root.c: moves into the image, under an overlay on the disk, and writes what the host sent. */
MUST_USE struct result root_set_up(const struct guest_plan *plan, struct storage *storage,
                                   struct error *err);

/* storage.c: `events` is readable when a sync has ended. Block signals first. */
MUST_USE struct result storage_watch(const struct guest_plan *plan, const struct storage *storage,
                                     int *events, struct error *err);
/* Returns a ticket. After the last sync a kept disk is clean, and cannot be written. */
uint64_t storage_request_sync(bool is_last);
/* Of the sync that has ended. */
MUST_USE struct result storage_take_outcome(uint64_t *ticket, struct error *err);
bool storage_has_synced(uint64_t ticket);
bool storage_is_syncing(void);

/* leftovers.c: `events` is readable when there is output to discard. */
MUST_USE struct result leftovers_watch(int *events, struct error *err);
/* Takes over `fd`, which may be -1. */
void leftovers_add(int *fd);
void leftovers_discard(void);

/* files.c */
MUST_USE struct result files_make_folder_for(const char *path, struct error *err);
/* In place of whatever the image has there, which may be a link to nowhere. A file is written
 * over where it lies, so that a kept disk that is full still boots. errno tells the cause. */
MUST_USE struct result files_put(const char *path, struct span content, struct error *err);
/* For a file that the guest can boot without, since the disk may be full, or the image may have
 * something else where it or its folder belongs. The user must be able to come in and mend that. */
MUST_USE struct result files_if_possible(struct result written);

/* trust.c */
MUST_USE struct result trust_set_up(const struct guest_plan *plan, struct error *err);
/* Variables name the bundle, so it must outlast the package that it belongs to. */
void trust_restore_bundle(const struct guest_plan *plan);
/* If that process has just become a Java with a store of its own, gives it ours. */
void trust_tend_java(const struct guest_plan *plan, pid_t pid);

/* logins.c */
MUST_USE struct result logins_set_up(const struct guest_plan *plan, struct error *err);
/* In a job's own process. If it was lent a secret, its logins alone get that placeholder. */
MUST_USE struct result logins_lend(const char *const *env, struct error *err);

/* timekeeping.c */
void timekeeping_ask(struct mux *mux);
/* Takes the host's FRAME_CLOCK. */
void timekeeping_adjust(struct mux *mux, struct span data);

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
MUST_USE struct result programs_watch(const struct guest_plan *plan, int *events,
                                      struct error *err);
void programs_report(int events, struct mux *mux);

/* jobs.c: serves the host until the main job has ended, and gives its status. */
MUST_USE struct result jobs_serve(struct mux *mux, const struct guest_plan *plan,
                                  const struct storage *storage, int *status, struct error *err);

/* job_control.c: for a new session's leader, before it becomes the command. */
void job_control_enable(void);

/* task.c: in a job's own process. */
_Noreturn void task_run(const int streams[STREAM_COUNT], bool has_terminal);
