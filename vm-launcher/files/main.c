/* keyweir-share: the file server. It serves a guest's volumes by virtio-fs, under both engines. */
#include <signal.h>

#include "base/fd_io.h"
#include "vm-launcher/files/confinement.h"
#include "vm-launcher/files/transport.h"

enum {
    PLAN_SIZE_MAX = 64 << 20
};

static struct result read_plan(struct share_plan *plan, struct error *err)
{
    static struct buffer bytes;

    TRY(fd_read_all(SHARE_FD_PLAN, "the plan", PLAN_SIZE_MAX, &bytes, err));
    close(SHARE_FD_PLAN);
    if (result_failed(share_plan_decode(buffer_span(&bytes), plan)))
        return error_set(err, "only keyweir starts this program");
    return RESULT_OK;
}

static struct result run(struct error *err)
{
    static struct share_plan plan;
    static struct file_server server;
    struct tree_setup setup = {.plan = &plan,
                               .inspector = SHARE_FD_INSPECTOR,
                               .reports = SHARE_FD_REPORTS,
                               .disk = SHARE_FD_DISK};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    TRY(read_plan(&plan, err));
    TRY(confinement_enter(&setup, err));
    if ((errno = -server_open(&server, &setup)))
        return error_errno(err, "cannot start to serve the volumes");

    struct result result = transport_serve(SHARE_FD_VMM, &server, err);

    server_close(&server);
    return result;
}

int main(void)
{
    struct error err;

    _exit(result_failed(run(&err)) ? error_report(&err) : EXIT_SUCCESS);
}
