/* Finds keyweir's child processes in /proc, and checks how they are confined. */
#include "selftest/trial/processes.h"

#include <poll.h>
#include <signal.h>

#include "base/file.h"
#include "base/paths.h"
#include "supervisor/kernel/devices.h"

#define GATE_NAME "Name:\tkeyweir-gate\n"
#define NETD_NAME "Name:\tkeyweir-netd\n"

enum {
    ENTRY_SIZE_MAX = 1 << 20,
    CHILDREN_MAX = 16,
    EXIT_TIMEOUT_MS = 10 * 1000,
};

struct child_processes {
    pid_t pids[CHILDREN_MAX];
    size_t count;
    pid_t gate;
    pid_t netd;
};

static struct result read_entry(pid_t pid, const char *entry, struct buffer *out, struct error *err)
{
    struct path path;

    TRY(path_format(&path, err, "/proc/%d/%s", pid, entry));
    return file_read(path.text, ENTRY_SIZE_MAX, out, err);
}

static struct result find_children(struct trial *trial, struct child_processes *children,
                                   struct error *err)
{
    const char *parent = arena_printf(&trial->arena, "\nPPid:\t%d\n", trial->keyweir.child.pid);
    const char **names = folder_list(&trial->arena, "/proc");

    *children = (struct child_processes){0};
    TEXTS_FOREACH (name, names) {
        CLEANUP(buffer_free) struct buffer status = {0};
        uint64_t pid;

        if (children->count == CHILDREN_MAX || !span_to_number(span_of(name), INT32_MAX, &pid) ||
            result_failed(read_entry((pid_t)pid, "status", &status, err)) ||
            !strstr(buffer_text(&status), parent))
            continue;
        children->pids[children->count++] = (pid_t)pid;
        if (span_starts_with(buffer_span(&status), SPAN(GATE_NAME)))
            children->gate = (pid_t)pid;
        if (span_starts_with(buffer_span(&status), SPAN(NETD_NAME)))
            children->netd = (pid_t)pid;
    }
    return children->gate ? RESULT_OK : error_set(err, "keyweir-gate is not running");
}

struct result find_netd(struct trial *trial, pid_t *pid, struct error *err)
{
    struct child_processes children;

    TRY(find_children(trial, &children, err));
    *pid = children.netd;
    return *pid ? RESULT_OK : error_set(err, "keyweir-netd is not running");
}

static struct result read_gate(struct trial *trial, const char *entry, struct buffer *out,
                               struct error *err)
{
    struct child_processes children;

    TRY(find_children(trial, &children, err));
    return read_entry(children.gate, entry, out, err);
}

static struct result gate_shows(struct trial *trial, const char *entry, const char *text,
                                const char *otherwise, struct error *err)
{
    CLEANUP(buffer_free) struct buffer content = {0};

    TRY(read_gate(trial, entry, &content, err));
    return strstr(buffer_text(&content), text) ? RESULT_OK : error_set(err, "%s", otherwise);
}

struct result gate_has_seccomp(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    static const char field[] = "\nSeccomp_filters:\t";

    /* In a container, every process has a filter already. */
    TRY(read_entry(getpid(), "status", &status, err));

    const char *own = strstr(buffer_text(&status), field);
    long inherited = own ? strtol(own + strlen(field), NULL, 10) : 0;

    return gate_shows(trial, "status", arena_printf(&trial->arena, "%s%ld\n", field, inherited + 1),
                      "the gate has no seccomp filter of its own", err);
}

struct result gate_has_no_capabilities(struct trial *trial, struct error *err)
{
    return gate_shows(trial, "status", "\nCapPrm:\t0000000000000000\n", "the gate has capabilities",
                      err);
}

struct result gate_has_no_files(struct trial *trial, struct error *err)
{
    return gate_shows(trial, "mounts", "empty / tmpfs ro,", "the gate's root is not empty", err);
}

struct result gate_has_no_route(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer routes = {0};

    TRY(read_gate(trial, "net/route", &routes, err));

    struct span rest = buffer_span(&routes);

    span_split(&rest, '\n'); /* the headings */
    while (rest.len)
        if (!span_starts_with(span_split(&rest, '\n'), SPAN(GATE_DEVICE "\t")))
            return error_set(err, "the gate has a route that does not lead to its sandbox");
    return RESULT_OK;
}

struct result ps_shows_no_key(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer commands = {0};
    struct child_processes children;

    TRY(find_children(trial, &children, err));
    TRY(read_entry(trial->keyweir.child.pid, "cmdline", &commands, err));
    for (size_t i = 0; i < children.count; i++)
        TRY(read_entry(children.pids[i], "cmdline", &commands, err));
    return span_find(buffer_span(&commands), span_of(trial->key))
               ? error_set(err, "the key is in a command line on the host")
               : RESULT_OK;
}

static bool ends(int watched)
{
    return poll(&(struct pollfd){.fd = watched, .events = POLLIN, .revents = 0}, 1,
                EXIT_TIMEOUT_MS) == 1;
}

struct result kill_gate(struct trial *trial, struct error *err)
{
    struct child_processes children;

    TRY(find_children(trial, &children, err));

    AUTO_CLOSE int gate = process_watch(children.gate);

    return gate >= 0 && kill(children.gate, SIGKILL) == 0 && ends(gate)
               ? RESULT_OK
               : error_errno(err, "cannot kill the gate");
}

struct result nothing_outlives_keyweir(struct trial *trial, struct error *err)
{
    int watched[CHILDREN_MAX];
    struct child_processes children;
    bool all_end = true;

    TRY(find_children(trial, &children, err));
    for (size_t i = 0; i < children.count; i++)
        watched[i] = process_watch(children.pids[i]);
    child_signal(&trial->keyweir.child, SIGKILL);
    for (size_t i = 0; i < children.count; i++) {
        all_end = all_end && (watched[i] < 0 || ends(watched[i]));
        fd_close(&watched[i]);
    }
    return all_end ? RESULT_OK : error_set(err, "a process of the sandbox's outlived keyweir");
}
