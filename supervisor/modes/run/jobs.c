/* Starts jobs in the guest, and acts on the notices about them. */
#include "base/file.h"
#include "supervisor/modes/run/guest.h"

static bool send_frame(struct guest *guest, enum frame_type type, uint32_t id, struct span data,
                       const struct descriptors *with)
{
    struct report report;

    return send_with(guest->vm.frames, report_make(&report, type, id, data), with) > 0;
}

struct result job_start(struct guest *guest, struct guest_job *job, const struct job_start *layout,
                        const struct descriptors *streams, struct error *err)
{
    if (!send_frame(guest, FRAME_START, ++guest->last_job, span_bytes(layout, sizeof *layout),
                    streams))
        return error_errno(err, "cannot reach the microVM");
    job->id = guest->last_job;
    LIST_INSERT_HEAD(&guest->jobs, job, link);
    return RESULT_OK;
}

struct result job_start_task(struct guest *guest, struct guest_job *job,
                             const struct console_streams *streams, enum task_kind kind,
                             const char *const *argv, const char *const *env, struct error *err)
{
    const char *user = job->user ? job->user : guest->user;
    struct guest_task request = {.kind = kind,
                                 .user = user ? user : "",
                                 .workdir = job->workdir ? job->workdir : guest->workdir,
                                 .needs_workdir = job->workdir != NULL};
    CLEANUP(buffer_free) struct buffer task = {0};
    AUTO_CLOSE int fd = -1;

    if (kind == TASK_COMMAND) {
        request.argv = argv;
        request.env = env;
    } else {
        request.path = argv[0];
        request.source_name = kind == TASK_COPY_IN ? argv[1] : NULL;
    }
    guest_task_encode(&task, &request);
    if (task.failed)
        return error_no_memory(err);
    TRY(file_in_memory("task", buffer_span(&task), &fd, err));
    return job_start(
        guest, job, &streams->layout,
        &(struct descriptors){.fds = {streams->fds[0], streams->fds[1], streams->fds[2], fd},
                              .count = STREAM_COUNT},
        err);
}

void job_send(struct guest *guest, const struct guest_job *job, enum frame_type type,
              struct span data)
{
    if (job->id)
        send_frame(guest, type, job->id, data, &(struct descriptors){0});
}

static void forget(struct guest_job *job)
{
    if (job->id)
        LIST_REMOVE(job, link);
    job->id = 0;
}

void job_drop(struct guest *guest, struct guest_job *job)
{
    job_send(guest, job, FRAME_DROP, SPAN(""));
    forget(job);
}

static void end(struct guest_job *job, int status)
{
    forget(job);
    job->ended(job, status);
}

void jobs_notify_callers(struct guest *guest, const char *text)
{
    struct guest_job *job;

    LIST_FOREACH (job, &guest->jobs, link)
        if (job->notify)
            job->notify(job, text);
}

void jobs_cut_short(struct guest *guest)
{
    while (!LIST_EMPTY(&guest->jobs))
        end(LIST_FIRST(&guest->jobs), JOB_CUT_SHORT);
}

/* NULL if the job has been dropped, or the guest has made up its ID. */
static struct guest_job *job_of(const struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job;

    LIST_FOREACH (job, &guest->jobs, link)
        if (job->id == notice->job)
            break;
    return job;
}

void job_on_exited(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (job)
        end(job, notice->number);
}

void job_on_stopped(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (job && job->stopped)
        job->stopped(job);
}

void job_on_killed(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (job)
        job->was_killed = true;
}

void job_on_wants_keys(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (!job || !job->wants_keys)
        return;
    job->wants_keys(job);
    job->wants_keys = NULL;
}

void job_on_raw_mode(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (job && job->raw_mode)
        job->raw_mode(job, notice->number != 0);
}

void job_on_stream_lost(struct guest *guest, const struct guest_notice *notice)
{
    struct guest_job *job = job_of(guest, notice);

    if (job)
        job->stream_failure = notice->number;
}
