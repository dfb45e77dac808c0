#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/spawn.h"
#include "vm-launcher/guest/guest.h"

enum {
    EVENTS_PER_TURN = 256,
    RECEIVE_BUFFER = 1 << 20,
    BACKLOG_MAX = 1 << 20,
    PAYLOAD_OFFSET = sizeof(struct nlmsghdr) + sizeof(struct cn_msg),
    PIDS_MAX = 1 << 22,
};

/* A bit for each process that was reported, and has not ended. */
static uint8_t reported[PIDS_MAX / 8];
static const struct guest_plan *boot_plan;

struct result programs_watch(const struct guest_plan *plan, int *events, struct error *err)
{
    const struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    const uint32_t operation = PROC_CN_MCAST_LISTEN;
    struct iovec request[] = {
        {.iov_base = &(struct nlmsghdr){.nlmsg_len = PAYLOAD_OFFSET + sizeof operation,
                                        .nlmsg_type = NLMSG_DONE},
         .iov_len = sizeof(struct nlmsghdr)},
        {.iov_base = &(struct cn_msg){.id = {.idx = CN_IDX_PROC, .val = CN_VAL_PROC},
                                      .len = sizeof operation},
         .iov_len = sizeof(struct cn_msg)},
        {.iov_base = (void *)&operation, .iov_len = sizeof operation},
    };

    boot_plan = plan;
    *events = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
    /* With real-time priority the init reads a program's arguments before the program can end, and
     * still serves the host during a fork bomb. */
    if (bind(*events, (const struct sockaddr *)&group, sizeof group) < 0 ||
        setsockopt(*events, SOL_SOCKET, SO_RCVBUFFORCE, &(int){RECEIVE_BUFFER}, sizeof(int)) < 0 ||
        writev(*events, request, COUNT_OF(request)) < 0 ||
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1}) < 0)
        return error_errno(err, "cannot watch for programs");
    return RESULT_OK;
}

static struct job *job_of(const struct mux *mux, pid_t pid)
{
    struct job *job;

    LIST_FOREACH (job, &mux->jobs, link)
        if (job->pid == pid)
            break;
    return job;
}

static void report_program(struct mux *mux, pid_t pid)
{
    char data[REPORT_DATA_MAX];
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/cwd", pid);

    ssize_t folder_len = readlink(path, data, sizeof data / 2);
    size_t len = folder_len > 0 ? (size_t)folder_len : 0;

    data[len++] = '\0';
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);

    AUTO_CLOSE int arguments = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t arguments_len = read(arguments, data + len, sizeof data - len);

    reported[pid / 8] |= 1 << pid % 8;
    mux_send(mux, FRAME_PROGRAM, (uint32_t)pid,
             span_bytes(data, len + (arguments_len > 0 ? (size_t)arguments_len : 0)));
}

static void on_exec(struct mux *mux, pid_t pid)
{
    struct job *job = job_of(mux, pid);

    /* The host already knows the command that it sent, so a job's first exec is not reported. */
    if (!job || job->has_started)
        report_program(mux, pid);
    else if (job->id == JOB_MAIN)
        mux_send(mux, FRAME_RUNNING, job->id, SPAN(""));
    if (job)
        job->has_started = true;
}

static void on_process_exit(struct mux *mux, pid_t pid, int status)
{
    if (!(reported[pid / 8] & 1 << pid % 8))
        return;
    reported[pid / 8] &= ~(1 << pid % 8);
    mux_send(mux, FRAME_PROGRAM_ENDED, (uint32_t)pid,
             span_bytes(&(char){(char)shell_status(status)}, 1));
}

void programs_report(int events, struct mux *mux)
{
    char bytes[256];
    struct proc_event event;

    for (int i = 0; i < EVENTS_PER_TURN && read(events, bytes, sizeof bytes) > 0; i++) {
        memcpy(&event, bytes + PAYLOAD_OFFSET, sizeof event);
        if (event.what == PROC_EVENT_EXEC)
            trust_update_java_store(boot_plan, event.event_data.exec.process_tgid);
        if (event.what == PROC_EVENT_EXEC && mux->outgoing.len < BACKLOG_MAX)
            on_exec(mux, event.event_data.exec.process_tgid);
        else if (event.what == PROC_EVENT_EXIT)
            on_process_exit(mux, event.event_data.exit.process_pid,
                            (int)event.event_data.exit.exit_code);
    }
}
