/* keyweir-gate: parses all of one sandbox's traffic. It confines itself first, so that an attacker
 * who takes it over finds no files, no route and no capabilities. */
#include <errno.h>
#include <openssl/ssl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/lockdown.h"
#include "gate/gate.h"
#include "tls-mitm/filters/table.h"
#include "tls-mitm/tls/verifier.h"

enum {
    SPARE_DESCRIPTORS = 384, /* for DNS over TCP, pooled origins and the gate's own use */
    OPEN_FILES_MAX = 1 << 20,
    MEMORY_MAX = 1 << 30,
};

static const struct syscall_rule syscalls[] = {
    /* The sandbox's connections, and where they were going. */
    ALLOW_SYSCALL(accept4),
    ALLOW_SYSCALL(getsockname),
    ALLOW_SYSCALL_WITH(getsockopt, 2, SO_ORIGINAL_DST),
    ALLOW_SYSCALL(shutdown),
    ALLOW_SYSCALL_WITH(setsockopt, 2, SO_LINGER),
    /* Traffic, and the channel to netd. With TCP Fast Open, a socket that netd passed could be
     * connected to another address. */
    ALLOW_SYSCALL(recvfrom),
    ALLOW_SYSCALL(recvmsg),
    ALLOW_SYSCALL(recvmmsg),
    ALLOW_SYSCALL_WITHOUT(sendto, 3, MSG_FASTOPEN),
    ALLOW_SYSCALL_WITHOUT(sendmmsg, 3, MSG_FASTOPEN),
    ALLOW_SYSCALL_WITHOUT(sendmsg, 2, MSG_FASTOPEN),
    /* Keeps secrets out of swap. */
    ALLOW_SYSCALL(mlock),
};

static struct result limit_resources(struct budgets *budgets, struct error *err)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_errno(err, "cannot read the limit on open files");
    files.rlim_cur = files.rlim_max < OPEN_FILES_MAX ? files.rlim_max : OPEN_FILES_MAX;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < 2 * SPARE_DESCRIPTORS)
        return error_set(err, "too few files may be open; raise what 'ulimit -Hn' shows");
    budgets->connections_max = (uint32_t)(files.rlim_cur - SPARE_DESCRIPTORS) / 2;
#ifndef KEYWEIR_SANITIZE /* the sanitizer's shadow memory would count */
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){.rlim_cur = MEMORY_MAX, .rlim_max = MEMORY_MAX}) <
            0 &&
        errno != EPERM)
        return error_errno(err, "cannot limit the gate's memory");
#endif
    return RESULT_OK;
}

static struct result map_roots(struct proxy *proxy, struct error *err)
{
    struct stat status;
    void *roots = "";

    if (fstat(GATE_FD_ROOTS, &status) < 0 ||
        (status.st_size && (roots = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE,
                                         GATE_FD_ROOTS, 0)) == MAP_FAILED))
        return error_errno(err, "cannot read the trusted certificates");
    proxy->verifier = verifier_new(span_bytes(roots, (size_t)status.st_size));
    return proxy->verifier ? RESULT_OK : error_no_memory(err);
}

/* The gate's own network namespace has no route out. */
static bool leave_host_network(void)
{
    return setns(GATE_FD_NET_NAMESPACE, CLONE_NEWNET) == 0;
}

static struct result enter_namespaces(struct error *err)
{
    if (setns(GATE_FD_USER_NAMESPACE, CLONE_NEWUSER) < 0 || !leave_host_network())
        return error_errno(err,
                           "cannot enter the gate's namespaces; only keyweir starts this program");
    close(GATE_FD_USER_NAMESPACE);
    close(GATE_FD_NET_NAMESPACE);
    return lockdown_drop_files(err);
}

/* A sidecar may not create namespaces, so there only the seccomp filter keeps the gate from opening
 * files and sockets. */
static struct result confine(const struct gate *gate, struct error *err)
{
    if (!gate->shares_namespace)
        TRY(enter_namespaces(err));
    TRY(lockdown_drop_capabilities(err));
    TRY(lockdown_hide_memory(err));
    /* Changing credentials has cleared this setting. If the parent died in between, the gate ends
     * anyway, because its channel closes. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return RESULT_OK;
}

static struct result start(struct gate *gate, struct error *err)
{
    struct proxy *proxy = &gate->proxy;

    signal(SIGPIPE, SIG_IGN);
    TRY(limit_resources(&proxy->budgets, err));
    TRY(confine(gate, err));
    TRY(map_roots(proxy, err));
    TRY(budgets_open(&proxy->budgets, GATE_FD_BUDGETS, &proxy->uplink, err));
    close(GATE_FD_ROOTS);
    close(GATE_FD_BUDGETS);
    proxy->filters = &all_filters;
    proxy->now_ms = clock_ms();
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) || !(proxy->loop = event_base_new()) ||
        !(proxy->uplink.channel = channel_new(proxy->loop, GATE_FD_CHANNEL, CHANNEL_CONFINED_END,
                                              &gate_channel_handlers, gate)))
        return error_no_memory(err);
    return lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err);
}

int main(int argc, char **argv)
{
    static struct gate gate;
    struct error err;

    gate.shares_namespace = argc > 1 && strcmp(argv[1], GATE_SHARES_NAMESPACE) == 0;
    if (result_failed(start(&gate, &err)))
        return error_report(&err);
    event_base_dispatch(gate.proxy.loop);
    issued_free(&gate.proxy.issued);
    leases_free(&gate.proxy.leases);
    _exit(gate.stopped ? EXIT_SUCCESS : EXIT_KEYWEIR_FAILED);
}
