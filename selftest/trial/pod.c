/* Runs a sidecar and the probe side by side, and removes the sidecar's rules afterwards. */
#include "selftest/trial/pod.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "netd/kernel/netlink.h"
#include "netd/kernel/nft_batch.h"
#include "selftest/trial/trial.h"

enum {
    POLL_MS = 5
};

/* The sidecar is ready when the workload's start script exists, because it exports that file
 * last. */
static bool await_start(const struct keyweir_process *sidecar)
{
    while (access(START_SCRIPT, F_OK) < 0)
        if (poll(&(struct pollfd){.fd = sidecar->ended, .events = POLLIN, .revents = 0}, 1,
                 POLL_MS) != 0)
            return false;
    return true;
}

int pod_run(const struct test_case *test)
{
    static const char *const arguments[] = {"sidecar",  "-f",       SANDBOXFILE,   "--id",
                                            SANDBOX_ID, "--export", EXPORT_FOLDER, NULL};
    CLEANUP(keyweir_close) struct keyweir_process sidecar = KEYWEIR_PROCESS_NONE;
    CLEANUP(buffer_free) struct buffer errors = {0};
    struct error err;

    if (result_failed(keyweir_start(&sidecar, arguments, (const char **)environ, &err)))
        return error_report(&err);
    if (await_start(&sidecar))
        probe_run(case_control(test), &test->attempt);
    child_signal(&sidecar.child, SIGTERM);

    int status = child_wait(&sidecar.child);

    keyweir_add_errors(&sidecar, &errors);
    fputs(buffer_text(&errors), stderr);
    return status;
}

struct result pod_remove_rules(struct error *err)
{
    static const enum nft_table lasting[] = {TABLE_OF_POLICY, TABLE_OF_DEVICES};
    AUTO_CLOSE int socket = -1;

    if (!netlink_open(&socket, NETLINK_NETFILTER))
        return error_errno(err, "cannot open a netlink socket");
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        struct nft_batch batch = {.socket = socket, .table = lasting[i]};

        nft_remove_table(&batch);
        /* Some kernels have no netdev tables, so failing to remove that table is no error. */
        if (result_failed(nft_commit(&batch)) && lasting[i] == TABLE_OF_POLICY)
            return error_errno(err, "cannot remove the sidecar's rules");
    }
    return RESULT_OK;
}
