/* The parts of the guest's init. */
#pragma once

#include "base/error.h"
#include "vm-launcher/account.h"
#include "vm-launcher/mux.h"

/* Descriptors that the init never closes. */
struct storage {
    int disk;  /* the root of its file system */
    int share; /* the folder in which the host serves all volumes, or -1 */
};

enum sync_kind {
    SYNC_ORDINARY,
    SYNC_FINAL, /* after the main command has ended */
};

/* root.c: makes the image the root, under an overlay on the disk, and writes the files that the
 * host sent. */
MUST_USE struct result root_set_up(const struct guest_plan *plan, struct storage *storage,
                                   struct error *err);

/* storage.c: `events` becomes readable when a sync has ended. Block signals before this call. */
MUST_USE struct result storage_watch(const struct guest_plan *plan, const struct storage *storage,
                                     int *events, struct error *err);
/* Returns a ticket that identifies the sync. The final sync freezes a kept disk, so that it is
 * clean and cannot be written again. */
uint64_t storage_request_sync(enum sync_kind kind);
/* Returns the result and the ticket of the sync that has just ended. */
MUST_USE struct result storage_take_outcome(uint64_t *ticket, struct error *err);
bool storage_has_synced(uint64_t ticket);
bool storage_is_syncing(void);

/* host_changes.c: block signals before the first call. */
MUST_USE struct result host_changes_follow(const struct storage *storage, struct error *err);
/* Returns once the kernel knows of all that the host has changed in the volumes so far. */
void host_changes_catch_up(void);

/* background_output.c: `events` becomes readable when there is output to discard. */
MUST_USE struct result background_output_watch(int *events, struct error *err);
/* Takes over `fd`, which may be -1. */
void background_output_add(int *fd);
void background_output_discard(void);

/* files.c */
MUST_USE struct result files_make_folder_for(const char *path, struct error *err);
/* Whether a change at this path would be made to the host's files. */
bool files_is_in_volume(const char *path);
/* Replaces whatever the image has at `path`, which may be a dangling link. An existing file is
 * overwritten in place, so that a kept disk still boots when it is full. On failure, errno tells
 * the cause. */
MUST_USE struct result files_put(const char *path, struct span content, struct error *err);
/* Ignores a failure to write a file that the guest can boot without, unless errno is EIO or ENOMEM.
 * The disk may be full, or the image may have something else at that path. The guest must still
 * boot, so that the user can fix that. */
MUST_USE struct result files_ignore_failure(struct result written);

/* trust.c */
MUST_USE struct result trust_set_up(const struct guest_plan *plan, struct error *err);
/* Writes the CA bundle again if it is missing. Variables point to it, so it must survive the
 * removal of the package that owns it. */
void trust_restore_bundle(const struct guest_plan *plan);
/* If the process has just started a Java that has its own trust store, replaces that store with
 * ours. */
void trust_update_java_store(const struct guest_plan *plan, pid_t pid);
/* Whether it is a link to one of this boot's certificates, or to another such link. */
bool trust_is_link_to_anchor(const char *path);

/* change_list.c: for a setup. Call the first once the boot has written its files. */
MUST_USE struct result change_list_begin(const struct storage *storage, struct error *err);
/* Call it in a job's own process. Kills all others, and writes the list to standard output. Does
 * nothing unless the list was begun. */
MUST_USE struct result change_list_send(struct error *err);

/* git.c: call it before the volumes are mounted. */
MUST_USE struct result git_set_up(const struct guest_plan *plan, struct error *err);

/* home.c: call it before the volumes are mounted, so that no file of the host's is replaced. */
MUST_USE struct result home_set_up(const struct guest_plan *plan, struct error *err);
/* Call it in a command's own process. */
void home_show_failure(void);

/* locales.c */
void locales_set_up(const struct guest_plan *plan);

/* logins.c */
#define PAM_VARIABLES "/etc/environment"
MUST_USE struct result logins_set_up(const struct guest_plan *plan, struct error *err);
/* Call it in a job's own process. If the job was lent a secret, the logins that this job starts get
 * its placeholder, and no others do. */
MUST_USE struct result logins_lend(const char *const *env, struct error *err);
/* Leaves only the lines of the image and the user in PAM_VARIABLES. */
MUST_USE struct result logins_remove_own_lines(struct error *err);

/* timekeeping.c */
void timekeeping_request_time(struct mux *mux);
/* Takes the host's FRAME_CLOCK. */
void timekeeping_adjust(struct mux *mux, struct span data);

/* network.c */
MUST_USE struct result network_set_up(const struct guest_settings *settings, struct error *err);
/* Waits briefly for closed sockets to send their remaining data. */
void network_drain(void);

/* quotas.c: puts jobs into a cgroup, so that they leave the init enough memory and processes. */
MUST_USE struct result quotas_set_up(int disk, const struct guest_settings *settings,
                                     struct error *err);
bool quotas_join(void);
/* Lets containers have limits on CPUs and disks too. */
void quotas_offer_all_controllers(void);
/* Tells the host which limits were hit since the last call, and whether the guest was busy. */
void quotas_report(struct mux *mux);

/* containers.c: `events` becomes readable when a program is installed. Call it after
 * quotas_set_up(). */
MUST_USE struct result containers_watch(const struct guest_plan *plan, int disk, int *events,
                                        struct error *err);
void containers_notice_installs(int events);

/* container_folders.c: neither mounts anything within a volume, or over one. */
/* The root is an overlay, which cannot hold the layers of another. So this mounts the disk's own
 * folder `name` at `path`, unless that has files. Returns whether it did. */
bool container_folders_mount_store(int disk, const char *name, const char *path,
                                   const struct account *owner);
/* Mounts a tmpfs, since engines take their state's absence as the sign of a new boot. */
void container_folders_mount_state(const char *path, const struct account *owner);

/* docker.c: the socket gets this owner. There is none if it would lie in a volume. */
void docker_listen(uid_t user, gid_t group);

/* programs.c: reports each program that starts or ends, from the kernel's process events. */
MUST_USE struct result programs_watch(const struct guest_plan *plan, int *events,
                                      struct error *err);
void programs_report(int events, struct mux *mux);

/* jobs.c: serves the host until the main job has ended, and gives its status. */
MUST_USE struct result jobs_serve(struct mux *mux, const struct guest_plan *plan,
                                  const struct storage *storage, int *status, struct error *err);

/* job_control.c: call it in the leader of a new session, before that executes the command. */
void job_control_enable(void);

/* task.c */
MUST_USE struct result task_find_account(const char *user, struct arena *arena,
                                         struct account *account, struct error *err);
/* Call it in a job's own process, which must lead its session. */
_Noreturn void task_run(const int streams[STREAM_COUNT], bool has_terminal);
