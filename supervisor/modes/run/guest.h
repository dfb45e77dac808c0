/* A microVM as netd sees it, and the parts that work on it. For this folder alone. */
#pragma once

#include "base/handover.h"
#include "ipc/guest_notice.h"
#include "supervisor/supervisor.h"
#include "vm-launcher/store/image/format.h"

enum {
    /* In place of a status. */
    JOB_CUT_SHORT = -1
};

struct guest_job {
    LIST_ENTRY(guest_job) link;
    uint32_t id; /* 0 unless it runs */
    void (*ended)(struct guest_job *job, int status);
    bool was_killed;    /* its status is that of a signal, not one that it exited with */
    int stream_failure; /* the errno for which some of its input or output was lost, or 0 */
    void (*stopped)(struct guest_job *job);                  /* by a signal; may be NULL */
    void (*wants_keys)(struct guest_job *job);               /* called at most once; may be NULL */
    void (*hear)(struct guest_job *job, const char *notice); /* may be NULL */
};

struct guest {
    struct supervisor *supervisor;
    struct vm vm;
    struct disk disk;
    struct image_description image;
    /* For every command. */
    const char *user;
    const char *workdir;
    const char **env;

    uint32_t last_job;
    LIST_HEAD(, guest_job) jobs;
    struct guest_job main;
    uint64_t started_ms;
    int status; /* of the main command, once that is known; else JOB_CUT_SHORT */
    bool is_up;
    uint64_t killed_ms; /* when we killed its command, or 0 */
    uint64_t busy_ms;   /* when it last told of work */
    uint64_t synced_ms; /* when it told of its last sync, or 0 */
    bool has_told_of_writing;

    bool is_watched; /* netd reads its reports */
    struct event *boot_limit;
    uint64_t limits_told_ms[LIMIT_COUNT];

    struct event *idle_check;
    uint64_t active_ms; /* by clock_awake_ms(), since the host's sleep is no idleness */
    uint64_t bytes_received;

    LIST_HEAD(, task) tasks;
    size_t task_count;
    struct ports *ports;
};

/* prepare.c: the image, the disk and the command, and whether the volumes can be had. */
MUST_USE struct result guest_prepare(struct guest *guest, struct error *err);
const char *const *guest_complete_command(void *state, const char *const *given,
                                          struct arena *arena);
MUST_USE struct result guest_plan_volumes(struct guest *guest, struct vm_boot *boot,
                                          struct error *err);

/* jobs.c */
/* `streams` are borrowed. `ended` is called once, unless this fails or the job is dropped. */
MUST_USE struct result job_start(struct guest *guest, struct guest_job *job,
                                 const struct job_start *layout, const struct descriptors *streams,
                                 struct error *err);
/* The same, for all that is not a connection. */
MUST_USE struct result job_start_task(struct guest *guest, struct guest_job *job,
                                      const struct console_streams *streams, enum task_kind kind,
                                      const char *const *argv, const char *const *env,
                                      struct error *err);
void job_tell(struct guest *guest, const struct guest_job *job, enum frame_type type,
              struct span data);
void job_drop(struct guest *guest, struct guest_job *job);
/* Shows `text` to those who wait for a job. */
void jobs_tell_callers(struct guest *guest, const char *text);
void jobs_cut_short(struct guest *guest);
void job_on_exited(struct guest *guest, const struct guest_notice *notice);
void job_on_stopped(struct guest *guest, const struct guest_notice *notice);
void job_on_killed(struct guest *guest, const struct guest_notice *notice);
void job_on_wants_keys(struct guest *guest, const struct guest_notice *notice);
void job_on_stream_lost(struct guest *guest, const struct guest_notice *notice);

/* notices.c: `guest` is a struct guest. An invalid notice is ignored. */
void guest_handle_notice(const struct guest_notice *notice, void *guest);

/* machine.c */
MUST_USE struct result machine_watch(struct guest *guest, struct error *err);
/* Whether the main command's status is unknown, and keyweir did not end the machine itself. */
bool machine_end_is_unexplained(const struct guest *guest);
/* Once the vmm has ended. If our engine never brought the guest up, says so and starts QEMU. */
bool machine_fall_back(struct guest *guest);
/* Handles the last notices. If the main command had not ended, makes that the run's outcome. */
void machine_finish(struct guest *guest);
void machine_unwatch(struct guest *guest);

/* storage.c */
/* Whether it has a kept disk or a writable volume. */
bool storage_outlasts_guest(const struct guest *guest);
/* Whether a guest whose command was killed is still to be waited for. */
bool storage_is_saving(void *state);
void storage_on_synced(struct guest *guest, const struct guest_notice *notice);
void storage_on_disk_failed(struct guest *guest, const struct guest_notice *notice);
void storage_on_write_lost(struct guest *guest, const struct guest_notice *notice);
/* Once the machine has ended. */
void storage_finish(struct guest *guest);

/* idle.c */
/* In seconds; 0 if there is none. */
uint32_t idle_timeout_of(const struct guest *guest);
MUST_USE struct result idle_watch(struct guest *guest, struct error *err);

/* ports.c */
MUST_USE struct result ports_open(struct guest *guest, struct error *err);
void ports_accept(struct guest *guest);
void ports_close(struct guest *guest);

/* tasks.c */
mode_request_hook tasks_exec, tasks_copy;
/* To each running `exec` that has not had this text. */
void tasks_advise_on_tls(void *state, const char *text);
/* Answers those who still wait. */
void tasks_close(struct guest *guest);
