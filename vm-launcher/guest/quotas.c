#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "vm-launcher/guest/guest.h"

#define CGROUPS "/sys/fs/cgroup"
#define GROUP CGROUPS "/jobs"

enum {
    MIB = 1 << 20,
    MEMORY_RESERVED = 8 * MIB,
    DISK_FULL_BELOW = MIB,
    /* An idle program's timers take less than this in a second. */
    BUSY_CPU_US = 50 * 1000,
};

enum counter {
    COUNTER_KILLS = LIMIT_MEMORY,
    COUNTER_REFUSED_FORKS = LIMIT_PROCESSES,
    COUNTER_CPU,
    COUNTER_SHORTAGES, /* of memory, under any limit */
    COUNTER_OWN_SHORTAGES,
    COUNTER_COUNT
};

/* Opened at the start, since a job may well mount something over them. */
static struct {
    const char *path;
    const char *key;
    int fd;
    uint64_t last;
} counters[COUNTER_COUNT] = {
    [COUNTER_KILLS] = {.path = GROUP "/memory.events", .key = "oom_kill"},
    [COUNTER_REFUSED_FORKS] = {.path = GROUP "/pids.events.local", .key = "max"},
    [COUNTER_CPU] = {.path = GROUP "/cpu.stat", .key = "usage_usec"},
    [COUNTER_SHORTAGES] = {.path = GROUP "/memory.events", .key = "oom"},
    [COUNTER_OWN_SHORTAGES] = {.path = GROUP "/memory.events.local", .key = "oom"},
};
static int cgroup_procs;
static int root_controllers;
static int disk_folder;

static bool set_number(const char *path, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%llu", (unsigned long long)number);
    return !result_failed(file_write_setting(path, text));
}

/* Makes the jobs' cgroup the top of all that they see, in a cgroup namespace. Whatever cgroups a
 * container engine then makes are within the quotas. A cgroup with processes cannot have limited
 * children, so the jobs themselves go one level down. */
static bool hide_root_cgroup(void)
{
    AUTO_CLOSE int root_procs = open(CGROUPS "/cgroup.procs", O_WRONLY | O_CLOEXEC);

    return !result_failed(file_write_setting(GROUP "/cgroup.procs", "0")) &&
           unshare(CLONE_NEWCGROUP) == 0 && !result_failed(fd_write_all(root_procs, SPAN("0"))) &&
           umount2(CGROUPS, MNT_DETACH) == 0 &&
           mount("cgroup", CGROUPS, "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0;
}

struct result quotas_set_up(int disk, const struct guest_settings *settings, struct error *err)
{
    struct sysinfo memory;

    sysinfo(&memory);

    uint64_t available = (uint64_t)memory.freeram * memory.mem_unit;
    uint64_t processes = (uint64_t)settings->memory_mib * PROCESSES_PER_MIB;

    disk_folder = disk;
    root_controllers = open(CGROUPS "/cgroup.subtree_control", O_WRONLY | O_CLOEXEC);
    if (result_failed(fd_write_all(root_controllers, SPAN("+memory +pids"))) ||
        mkdir(GROUP, 0755) < 0 || mkdir(GROUP "/commands", 0755) < 0 ||
        !set_number(GROUP "/memory.max", available - available / 32 - MEMORY_RESERVED) ||
        !set_number(GROUP "/pids.max", processes) ||
        (cgroup_procs = open(GROUP "/commands/cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot set its quotas");
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        counters[i].fd = open(counters[i].path, O_RDONLY | O_CLOEXEC);
    return hide_root_cgroup() ? RESULT_OK : error_errno(err, "cannot make a cgroup namespace");
}

void quotas_offer_all_controllers(void)
{
    if (result_failed(fd_write_all(root_controllers, SPAN("+cpu +cpuset +io"))) ||
        result_failed(file_write_setting(CGROUPS "/cgroup.subtree_control",
                                         "+cpu +cpuset +io +memory +pids")))
        notice("cannot offer every cgroup controller to containers");
}

bool quotas_join(void)
{
    return !result_failed(fd_write_all(cgroup_procs, SPAN("0")));
}

static uint64_t counter_increase(enum counter counter)
{
    char text[512];
    ssize_t len = pread(counters[counter].fd, text, sizeof text, 0);
    uint64_t before = counters[counter].last;

    for (struct span rest = span_bytes(text, len > 0 ? (size_t)len : 0); rest.len;) {
        struct span value = span_split(&rest, '\n');

        if (span_is(span_split(&value, ' '), counters[counter].key))
            span_to_number(value, UINT64_MAX, &counters[counter].last);
    }
    return counters[counter].last - before;
}

static void report_limit(struct mux *mux, enum guest_limit limit)
{
    mux_send(mux, FRAME_LIMIT, 0, span_bytes(&(char){(char)limit}, 1));
}

/* A container that reaches a limit of its own has not reached the sandbox's. */
static bool has_killed_for_own_limit(void)
{
    static bool is_limit_a_containers;
    bool has_killed = counter_increase(COUNTER_KILLS);
    bool was_any_short = counter_increase(COUNTER_SHORTAGES);

    /* The kill may be counted a moment after the shortage. */
    if (counter_increase(COUNTER_OWN_SHORTAGES))
        is_limit_a_containers = false;
    else if (was_any_short)
        is_limit_a_containers = true;
    return has_killed && !is_limit_a_containers;
}

void quotas_report(struct mux *mux)
{
    static bool was_full;
    struct statfs disk;
    bool is_full = fstatfs(disk_folder, &disk) == 0 &&
                   (disk.f_bavail * (uint64_t)disk.f_bsize < DISK_FULL_BELOW || disk.f_ffree == 0);

    if (has_killed_for_own_limit())
        report_limit(mux, LIMIT_MEMORY);
    if (counter_increase(COUNTER_REFUSED_FORKS))
        report_limit(mux, LIMIT_PROCESSES);
    if (is_full && !was_full)
        report_limit(mux, LIMIT_DISK);
    was_full = is_full;
    if (counter_increase(COUNTER_CPU) > BUSY_CPU_US)
        mux_send(mux, FRAME_BUSY, 0, SPAN(""));
}
