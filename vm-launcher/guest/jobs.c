/* Starts and ends the jobs that the host asks for. */
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/local_server.h"
#include "base/spawn.h"
#include "base/terminal.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/host_change.h"

enum {
    OPEN_FILES = 1 << 20, /* the kernel's maximum; background outputs need many */
    REPORT_EVERY_MS = 1000,
    TERMINAL_CHECK_MS = 50,
    SESSION_WAIT_MS = 5000, /* another process could stop the child */
    PIPE_SIZE_MAX = 1 << 20,
};

enum {
    OWN_SIGNALS,
    OWN_PROGRAMS,
    OWN_BACKGROUND_OUTPUT,
    OWN_STORAGE,
    OWN_INSTALLS,
    OWN_COUNT
};

static struct pollfd own[OWN_COUNT];
static bool has_main_ended;
static bool has_volumes;
static uint64_t latest_end_ms;
static const struct guest_settings *settings;

static bool is_source(size_t index)
{
    return index == STREAM_OUTPUT || index == STREAM_ERRORS;
}

static int duplicate_fd(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static bool open_streams(struct job *job, const struct job_start *start, int ours[STREAM_COUNT],
                         int theirs[STREAM_COUNT])
{
    AUTO_CLOSE int slave = -1;
    bool has_terminal_reader = false;

    if (start->is_terminal[STREAM_INPUT] &&
        openpty(&job->terminal, &slave, NULL, NULL, &start->size) < 0)
        return false;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        int ends[2];

        if (i < COUNT_OF(start->is_terminal) && start->is_terminal[i]) {
            /* Only the first output stream that is on the terminal reads from it. */
            theirs[i] = duplicate_fd(slave);
            ours[i] = has_terminal_reader ? -1 : duplicate_fd(job->terminal);
            has_terminal_reader |= is_source(i);
        } else if (i == STREAM_ERRORS && start->merges_errors) {
            theirs[i] = duplicate_fd(theirs[STREAM_OUTPUT]);
        } else if (pipe2(ends, O_CLOEXEC) == 0) {
            theirs[i] = ends[is_source(i)];
            ours[i] = ends[!is_source(i)];
            if (is_source(i))
                job->output_copies[i - STREAM_OUTPUT] = duplicate_fd(ours[i]);
        } else {
            return false;
        }
        fcntl(ours[i], F_SETFL, O_NONBLOCK);
    }
    return true;
}

/* A user who changes a volume's file on the host between two commands expects the second command to
 * see the change. */
static void wait_for_volume_cache(void)
{
    uint64_t age_ms = clock_ms() - latest_end_ms;

    host_changes_catch_up();
    if (has_volumes && age_ms <= UNWATCHED_CACHE_MAX_MS)
        usleep((useconds_t)(UNWATCHED_CACHE_MAX_MS + 1 - age_ms) * 1000);
}

/* Like fork(), but the child leads a session that `terminal`, unless it is -1, controls. The parent
 * waits for that, since a Ctrl-C that it relayed sooner would signal nobody. */
static pid_t fork_session(int terminal)
{
    int ends[2] = {-1, -1};

    if (terminal >= 0 && pipe2(ends, O_CLOEXEC) < 0)
        return -1;

    AUTO_CLOSE int ready = ends[0];
    pid_t pid = fork();

    if (pid == 0) {
        setsid();
        if (terminal >= 0)
            ioctl(terminal, TIOCSCTTY, 0);
    }
    fd_close(&ends[1]);
    if (pid > 0 && terminal >= 0)
        poll(&(struct pollfd){.fd = ready, .events = POLLIN}, 1, SESSION_WAIT_MS);
    return pid;
}

static void start_task(struct mux *mux, struct job *job, const struct job_start *start)
{
    int ours[STREAM_COUNT] = {-1, -1, -1, -1};
    int theirs[STREAM_COUNT] = {-1, -1, -1, -1};

    job->pid = open_streams(job, start, ours, theirs)
                   ? fork_session(start->is_terminal[STREAM_INPUT] ? theirs[STREAM_INPUT] : -1)
                   : -1;
    if (job->pid == 0) {
        wait_for_volume_cache();
        task_run(theirs, start->is_terminal[STREAM_INPUT]);
    }
    job->is_terminal_watched =
        start->is_terminal[STREAM_INPUT] && !start->is_terminal[STREAM_OUTPUT];
    if (job->pid < 0)
        job->status = EXIT_KEYWEIR_FAILED;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        fd_close(&theirs[i]);
        mux_open_stream(mux, job, i, ours[i], is_source(i) ? STREAM_SOURCE : STREAM_SINK);
    }
}

static void start_connection(struct mux *mux, struct job *job, uint16_t port)
{
    int fd = local_server_connect(settings->address[0].address, port);

    job->status = fd < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    mux_open_stream(mux, job, STREAM_INPUT, fd, STREAM_SINK);
    mux_open_stream(mux, job, STREAM_OUTPUT, duplicate_fd(fd), STREAM_SOURCE);
}

static void start_job(struct mux *mux, uint32_t id, struct span data)
{
    /* No job starts after the main one has ended, because its writes would miss the final sync. */
    struct job *job = has_main_ended ? NULL : mux_add_job(mux, id);
    struct job_start start;

    memcpy(&start, data.data, sizeof start);
    if (!job)
        mux_send(mux, FRAME_EXIT, id, span_bytes(&(char){EXIT_KEYWEIR_FAILED}, 1));
    else if (start.port)
        start_connection(mux, job, start.port);
    else
        start_task(mux, job, &start);
}

static void remove_job(struct mux *mux, struct job *job)
{
    for (size_t i = 0; i < COUNT_OF(job->output_copies); i++)
        background_output_add(&job->output_copies[i]);
    background_output_add(&job->terminal);
    mux_remove_job(mux, job);
}

static void signal_job(const struct job *job, int number)
{
    /* Without a terminal the job's process group is orphaned, so the kernel would discard
     * SIGTSTP. */
    if (number == SIGTSTP && job->terminal < 0)
        number = SIGSTOP;

    /* Every other signal goes to the whole process group, as it would from a terminal. */
    bool to_command = number == SIGTERM || number == SIGUSR1 || number == SIGUSR2;
    bool is_fatal = number == SIGINT || number == SIGQUIT || number == SIGHUP || number == SIGTERM;

    if (job->pid > 0 && job->status == JOB_RUNNING) {
        pid_t group = getpgid(job->pid) == job->pid ? -job->pid : job->pid;

        kill(to_command ? job->pid : group, number);
        /* A stopped process would only die once it is continued. */
        if (is_fatal && job->is_stopped)
            kill(group, SIGCONT);
    }
    /* The command may be blocked on a slow disk, and die only afterwards. The host keeps waiting
     * while a sync is running, so start one now. */
    if (job->id == JOB_MAIN && number == SIGKILL && !has_main_ended) {
        kill(-1, SIGKILL);
        storage_request_sync(SYNC_ORDINARY);
    }
}

static void report_stop(struct mux *mux, struct job *job)
{
    job->is_stopped = true;
    mux_send(mux, FRAME_STOPPED, job->id, SPAN(""));
}

static bool on_host_frame(struct mux *mux, const struct frame_header *header, struct span data)
{
    struct job *job = mux_find_job(mux, header->job);
    struct winsize size;

    if (header->type == FRAME_START) {
        start_job(mux, header->job, data);
    } else if (header->type == FRAME_CLOCK) {
        timekeeping_adjust(mux, data);
    } else if (job && header->type == FRAME_SIGNAL) {
        signal_job(job, data.data[0]);
        /* SIGSTOP always works, so report the stop now. waitpid() would never report it for a shell
         * whose child was stopped within vfork(). */
        if (data.data[0] == SIGTSTP && (job->is_stopped || job->terminal < 0))
            report_stop(mux, job);
        if (data.data[0] == SIGCONT)
            job->is_stopped = false;
    } else if (job && header->type == FRAME_RESIZE) {
        memcpy(&size, data.data, sizeof size);
        ioctl(job->terminal, TIOCSWINSZ, &size);
    } else if (job && header->type == FRAME_DROP) {
        signal_job(job, SIGHUP);
        fd_close(&job->output_copies[0]);
        fd_close(&job->output_copies[1]);
        fd_close(&job->terminal);
        remove_job(mux, job);
    }
    return true;
}

static void on_ended(struct job *job, int status)
{
    job->status = shell_status(status);
    latest_end_ms = clock_ms();
    /* Processes that it left running may keep writing to its outputs, so read at most one pipe's
     * capacity more. */
    job->streams[STREAM_OUTPUT].drain_limit = job->streams[STREAM_ERRORS].drain_limit =
        PIPE_SIZE_MAX;
    if (job->id == JOB_MAIN) {
        has_main_ended = true;
        own[OWN_INSTALLS].fd = -1; /* the disk gets frozen, and a write would hang */
        kill(-1, SIGKILL);
    }
    /* The job is over only after this sync, so that what a finished command wrote survives a
     * crash. */
    job->sync_ticket = storage_request_sync(job->id == JOB_MAIN ? SYNC_FINAL : SYNC_ORDINARY);
}

static void on_changed(struct mux *mux, struct job *job, int status)
{
    if (WIFSIGNALED(status))
        mux_send(mux, FRAME_KILLED, job->id, SPAN(""));
    if (WIFCONTINUED(status))
        job->is_stopped = false;
    else if (!WIFSTOPPED(status))
        on_ended(job, status);
    else if (!job->is_stopped)
        report_stop(mux, job);
}

static void reap(struct mux *mux)
{
    struct signalfd_siginfo unused;
    struct job *job;
    int status;

    while (read(own[OWN_SIGNALS].fd, &unused, sizeof unused) > 0)
        continue;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;)
        LIST_FOREACH (job, &mux->jobs, link)
            if (job->pid == pid && job->status == JOB_RUNNING)
                on_changed(mux, job, status);
}

static void on_synced(struct mux *mux)
{
    struct error err;
    struct job *job;
    uint64_t ticket;
    bool has_failed = result_failed(storage_take_outcome(&ticket, &err));

    if (has_failed)
        mux_send(mux, FRAME_WRITE_LOST, 0, span_of(err.text));
    LIST_FOREACH (job, &mux->jobs, link) {
        /* The kernel reports a failure only once, and the lost write may belong to any job that
         * waits for a sync. */
        if (has_failed && job->sync_ticket >= ticket && job->status == EXIT_SUCCESS)
            job->status = EXIT_KEYWEIR_FAILED;
        if (job->id == JOB_MAIN && job->sync_ticket == ticket)
            mux_send(mux, FRAME_SYNCED, 0, SPAN(""));
    }
}

static bool is_over(struct job *job)
{
    bool is_connection = job->pid == 0;

    /* If nothing on the host reads an output, its writer must get EPIPE. */
    for (size_t i = 0; i < COUNT_OF(job->output_copies); i++)
        if (job->streams[STREAM_OUTPUT + i].fd < 0 && job->status == JOB_RUNNING)
            fd_close(&job->output_copies[i]);
    return job->status != JOB_RUNNING && storage_has_synced(job->sync_ticket) &&
           job->streams[STREAM_OUTPUT].fd < 0 &&
           job->streams[is_connection ? STREAM_INPUT : STREAM_ERRORS].fd < 0;
}

/* Reports and removes the jobs that are over. Returns the main job's status once that job is over,
 * and JOB_RUNNING until then. */
static int finish_jobs(struct mux *mux)
{
    for (struct job *job = LIST_FIRST(&mux->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (!is_over(job))
            continue;
        if (job->pid) {
            programs_report(own[OWN_PROGRAMS].fd, mux);
            quotas_report(mux);
        }
        if (job->id == JOB_MAIN)
            return job->status;
        mux_send(mux, FRAME_EXIT, job->id, span_bytes(&(char){(char)job->status}, 1));
        remove_job(mux, job);
    }
    return JOB_RUNNING;
}

/* Returns whether any terminal still needs to be checked. */
static bool check_terminals(struct mux *mux)
{
    bool is_any_watched = false;
    struct job *job;

    LIST_FOREACH (job, &mux->jobs, link) {
        if (job->is_terminal_watched && terminal_wants_keys(job->terminal)) {
            job->is_terminal_watched = false;
            mux_send(mux, FRAME_WANTS_KEYS, job->id, SPAN(""));
        }
        if (job->terminal >= 0 && terminal_is_raw(job->terminal) != job->is_terminal_raw) {
            job->is_terminal_raw = !job->is_terminal_raw;
            mux_send(mux, FRAME_RAW_MODE, job->id, span_bytes(&(char){job->is_terminal_raw}, 1));
        }
        is_any_watched |= job->is_terminal_watched;
    }
    return is_any_watched;
}

struct result jobs_serve(struct mux *mux, const struct guest_plan *plan,
                         const struct storage *storage, int *status, struct error *err)
{
    uint64_t reported_ms = clock_ms();
    sigset_t signals;

    settings = &plan->settings;
    has_volumes = storage->share >= 0;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = OPEN_FILES, .rlim_max = OPEN_FILES});
    own[OWN_SIGNALS].fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    for (size_t i = 0; i < OWN_COUNT; i++)
        own[i].events = POLLIN;
    TRY(containers_watch(plan, storage->disk, &own[OWN_INSTALLS].fd, err));
    TRY(storage_watch(plan, storage, &own[OWN_STORAGE].fd, err));
    TRY(host_changes_follow(storage, err));
    TRY(background_output_watch(&own[OWN_BACKGROUND_OUTPUT].fd, err));
    TRY(programs_watch(plan, &own[OWN_PROGRAMS].fd, err));
    mux->on_frame = on_host_frame;
    mux_send(mux, FRAME_UP, 0, SPAN(""));
    while ((*status = finish_jobs(mux)) == JOB_RUNNING) {
        int timeout_ms = check_terminals(mux) ? TERMINAL_CHECK_MS : REPORT_EVERY_MS;

        if (mux_turn(mux, own, OWN_COUNT, timeout_ms) != MUX_OPEN)
            return error_set(err, "the channel to the host is broken");
        if (own[OWN_PROGRAMS].revents)
            programs_report(own[OWN_PROGRAMS].fd, mux);
        if (own[OWN_INSTALLS].revents)
            containers_notice_installs(own[OWN_INSTALLS].fd);
        if (own[OWN_SIGNALS].revents)
            reap(mux);
        if (own[OWN_BACKGROUND_OUTPUT].revents)
            background_output_discard();
        if (own[OWN_STORAGE].revents)
            on_synced(mux);
        if (clock_ms() - reported_ms >= REPORT_EVERY_MS) {
            reported_ms = clock_ms();
            quotas_report(mux);
            if (!has_main_ended) /* after that the disk is frozen, and a write would hang */
                trust_restore_bundle(plan);
            timekeeping_request_time(mux);
            if (storage_is_syncing())
                mux_send(mux, FRAME_BUSY, 0, SPAN(""));
        }
    }
    return RESULT_OK;
}
