/* The state of `keyweir run`, and the parts that work on it. For this folder alone. */
#pragma once

#include "base/handover.h"
#include "ipc/guest_notice.h"
#include "supervisor/inspection.h"
#include "supervisor/supervisor.h"
#include "vm-launcher/shadows/store.h"
#include "vm-launcher/store/image/format.h"

enum {
    /* Stands in for the status of a job whose machine has ended first. */
    JOB_CUT_SHORT = -1
};

/* Something that the guest runs for keyweir: a command, a copy or a forwarded connection. */
struct guest_job {
    LIST_ENTRY(guest_job) link;
    uint32_t id;        /* 0 unless the job runs */
    bool was_killed;    /* the job died of a signal, and did not exit with its status */
    int stream_failure; /* the errno for which some of its input or output was lost, or 0 */
    const char *user;   /* these two are NULL for the guest's own */
    const char *workdir;

    void (*ended)(struct guest_job *job, int status);
    /* These may be NULL. */
    void (*stopped)(struct guest_job *job);    /* by a signal */
    void (*wants_keys)(struct guest_job *job); /* called at most once */
    void (*raw_mode)(struct guest_job *job, bool is_raw);
    void (*notify)(struct guest_job *job, const char *text);
};

/* What the supervisor keeps for a guest's volumes. */
struct file_gate {
    struct share_plan plan;
    struct inspection inspection;
    struct shadow_store store;
    int reports;     /* from the file server */
    int servers_end; /* kept, in case another server is started */
    struct event *readable;
    int server_status;
    unsigned told; /* a bit for each kind of report that the user has had */
    /* The host's paths of changed files, for the closing summary. */
    const char **run_by_tools;
    bool has_more_run_by_tools;
};

#define FILE_GATE_UNOPENED                                  \
    ((struct file_gate){.inspection = INSPECTION_UNSTARTED, \
                        .store = SHADOW_STORE_UNOPENED,     \
                        .reports = -1,                      \
                        .servers_end = -1})

struct guest {
    struct supervisor *supervisor;
    struct vm vm;
    struct disk disk;
    struct file_gate files;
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
    bool has_mentioned_keys;
    uint64_t killed_ms;    /* when keyweir killed the main command, or 0 */
    uint64_t last_busy_ms; /* when the guest last reported work */
    uint64_t synced_ms;    /* when the guest reported its final sync, or 0 */
    bool has_announced_wait;

    bool is_watched; /* netd is reading the machine's reports */
    struct event *boot_limit;
    uint64_t limit_reported_ms[LIMIT_COUNT];

    struct event *idle_check;
    uint64_t active_ms; /* by clock_awake_ms(), so that the host's sleep is not idle time */
    uint64_t bytes_received;

    LIST_HEAD(, task) tasks;
    size_t task_count;
};

/* run.c: what a sandbox and the builder of setup.c share. */
struct guest guest_unprepared(struct supervisor *supervisor);

struct boot_extras {
    const char *hostname;
    const char *const *env; /* comes after the sandbox's own */
    bool lists_changes;     /* as in struct vm_boot */
};

/* Starts the machine and watches it. The caller then starts the main job. */
MUST_USE struct result guest_boot(struct guest *guest, const struct boot_extras *extras,
                                  struct error *err);

/* prepare.c */
/* Checks the volumes, and opens the image and the disk. */
MUST_USE struct result guest_prepare(struct guest *guest, struct error *err);
const char *const *guest_complete_command(void *state, const char *const *given,
                                          struct arena *arena);

/* git_settings.c: the texts for struct vm_boot. A failure marks the supervisor's arena. */
const char **git_settings_make(const struct guest *guest);

/* volumes.c */
MUST_USE struct result volumes_check(const struct machine_spec *machine, struct error *err);
/* Sets the plan and the inspection of `guest->files`. */
MUST_USE struct result volumes_plan(struct guest *guest, const struct account *owner,
                                    struct error *err);

/* file_gate.c: these do nothing for a guest without volumes. */
/* Sets `boot->owner` and `boot->volumes`. */
MUST_USE struct result file_gate_open(struct guest *guest, struct vm_boot *boot, struct error *err);
/* Call it once the machine has ended. Records the last changes, and prints the summary. */
void file_gate_finish(struct guest *guest);
void file_gate_close(struct file_gate *gate);

/* jobs.c */
/* `streams` are borrowed. `ended` is called once, unless this fails or the job is dropped. */
MUST_USE struct result job_start(struct guest *guest, struct guest_job *job,
                                 const struct job_start *layout, const struct descriptors *streams,
                                 struct error *err);
/* Like job_start(), for a command or a copy. */
MUST_USE struct result job_start_task(struct guest *guest, struct guest_job *job,
                                      const struct console_streams *streams, enum task_kind kind,
                                      const char *const *argv, const char *const *env,
                                      struct error *err);
void job_send(struct guest *guest, const struct guest_job *job, enum frame_type type,
              struct span data);
void job_drop(struct guest *guest, struct guest_job *job);
/* Shows `text` to those who wait for a job. */
void jobs_notify_callers(struct guest *guest, const char *text);
void jobs_cut_short(struct guest *guest);
void job_on_exited(struct guest *guest, const struct guest_notice *notice);
void job_on_stopped(struct guest *guest, const struct guest_notice *notice);
void job_on_killed(struct guest *guest, const struct guest_notice *notice);
void job_on_wants_keys(struct guest *guest, const struct guest_notice *notice);
void job_on_raw_mode(struct guest *guest, const struct guest_notice *notice);
void job_on_stream_lost(struct guest *guest, const struct guest_notice *notice);

/* notices.c: `guest` is a struct guest. An invalid notice is ignored. */
void guest_handle_notice(const struct guest_notice *notice, void *guest);

/* machine.c */
MUST_USE struct result machine_watch(struct guest *guest, struct error *err);
/* Whether the main command's status is unknown, and keyweir did not end the machine itself. */
bool machine_end_is_unexplained(const struct guest *guest);
/* Call it once the vmm has ended. If keyweir's own engine never booted the guest, this tells the
 * user, starts QEMU and returns true. */
bool machine_fall_back(struct guest *guest);
/* Handles the last notices. If the main command had not ended, makes that the run's outcome. */
void machine_finish(struct guest *guest);
void machine_unwatch(struct guest *guest);

/* storage.c */
/* Whether the guest has a persistent disk or a writable volume. */
bool storage_outlasts_guest(const struct guest *guest);
/* The mode's hook `is_saving_data`. */
bool storage_is_saving(void *state);
void storage_on_synced(struct guest *guest, const struct guest_notice *notice);
void storage_on_disk_failed(struct guest *guest, const struct guest_notice *notice);
void storage_on_write_lost(struct guest *guest, const struct guest_notice *notice);
/* Call it once the machine has ended. Fails the run if writes may be lost. */
void storage_finish(struct guest *guest);

/* idle.c */
/* In seconds; 0 if there is none. */
uint32_t idle_timeout_of(const struct guest *guest);
MUST_USE struct result idle_watch(struct guest *guest, struct error *err);

/* ports.c: the mode's hook `forward`. */
struct port_connection *guest_forward(void *state, int client, uint16_t port);

/* exec.c */
mode_request_hook tasks_exec;
/* Sends `text` to the caller of each running `exec`, unless that caller has had it. */
void tasks_advise_on_tls(void *state, const char *text);
void tasks_show_refusal(void *state, const struct refusal *refusal);

/* copy.c */
mode_request_hook tasks_copy;

/* task.c */
/* Answers the callers that still wait. */
void tasks_close(struct guest *guest);

/* exported_keys.c */

enum mention_time {
    MENTION_AT_START, /* only the keys that the sandbox probably needs */
    MENTION_AFTER_FAILURE,
};

/* Says at most once in a run which well-known keys are exported, but not among its secrets. */
void exported_keys_mention(struct guest *guest, enum mention_time when);
