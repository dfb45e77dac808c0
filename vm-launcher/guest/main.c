/* keyweir-init: the guest's first process. It is static, so that any image can run it. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/guest/runtime/runtime.h"

enum {
    PLAN_SIZE_MAX = 64 << 20,
    DEVICE_POLL_US = 1000,
    DEVICE_POLLS_MAX = 30000,
};

static struct result read_plan(struct guest_plan *plan, struct error *err)
{
    static struct buffer bytes;
    static struct arena arena;

    TRY(file_read("/" GUEST_PLAN, PLAN_SIZE_MAX, &bytes, err));
    unlink("/" GUEST_PLAN);
    if (result_failed(guest_plan_decode(buffer_span(&bytes), &arena, plan)))
        return error_set(err, "its plan is malformed");
    return RESULT_OK;
}

/* The port appears a moment after its device, whose number depends on the engine. */
static int open_channel(void)
{
    mkdir("/dev", 0755);
    mount("dev", "/dev", "devtmpfs", MS_NOSUID, NULL);
    for (int i = 0; i < DEVICE_POLLS_MAX; i++) {
        glob_t found;

        if (glob("/dev/vport*p1", 0, NULL, &found) == 0) {
            int fd = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);

            globfree(&found);
            if (fd >= 0)
                return fd;
        }
        usleep(DEVICE_POLL_US);
    }
    return -1;
}

static struct result run(struct mux *mux, int *status, struct error *err)
{
    struct guest_plan plan = {0};
    struct storage storage = {.disk = -1, .share = -1};

    TRY(read_plan(&plan, err));
    TRY(root_set_up(&plan, &storage, err));
    TRY(network_set_up(&plan.settings, err));
    TRY(quotas_set_up(storage.disk, &plan.settings, err));
    if (plan.settings.lists_changes)
        TRY(change_list_begin(&storage, err));
    TRY(jobs_serve(mux, &plan, &storage, status, err));
    network_drain();
    return RESULT_OK;
}

static bool ignore_frame(struct mux *mux, const struct frame_header *header, struct span data)
{
    (void)mux, (void)header, (void)data;
    return true;
}

int main(int argc, char **argv)
{
    static struct mux mux;
    struct error err;
    int status;

    if (argc && texts_contain(runtime_names, span_of(basename(argv[0]))))
        return runtime_run(argv);
    if (getpid() != 1 || (mux.channel = open_channel()) < 0) {
        notice("this is the first process of a guest, and has found no channel to its host");
        return EXIT_KEYWEIR_FAILED;
    }
    if (result_failed(run(&mux, &status, &err)))
        mux_send(&mux, FRAME_FAILURE, 0, span_of(err.text));
    else
        mux_send(&mux, FRAME_EXIT, JOB_MAIN, span_bytes(&(char){(char)status}, 1));
    /* The host ends the machine once it has read that frame. */
    mux.on_frame = ignore_frame;
    while (mux_turn(&mux, NULL, 0, -1) == MUX_OPEN)
        continue;
    return EXIT_KEYWEIR_FAILED;
}
