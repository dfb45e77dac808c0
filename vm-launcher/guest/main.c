/* keyweir-init: the guest's first process. It is static, so that any image can run it. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/file.h"
#include "vm-launcher/guest/guest.h"

enum {
    PLAN_SIZE_MAX = 64 << 20,
    DEVICE_POLL_US = 1000,
    DEVICE_POLLS_MAX = 30000,
};

static char **take_list(struct cursor *in)
{
    uint32_t count = cursor_u32(in);
    char **list = calloc(count + 1UL, sizeof *list);

    for (uint32_t i = 0; list && i < count; i++)
        list[i] = (char *)cursor_string(in);
    return list;
}

static struct result read_plan(struct plan *plan, struct error *err)
{
    static struct buffer bytes;

    TRY(file_read("/" GUEST_PLAN, PLAN_SIZE_MAX, &bytes, err));
    unlink("/" GUEST_PLAN);

    struct cursor in = cursor_over(buffer_span(&bytes));

    cursor_copy(&in, &plan->settings, sizeof plan->settings);
    plan->hostname = cursor_string(&in);
    plan->workdir = cursor_string(&in);
    plan->argv = take_list(&in);
    plan->env = take_list(&in);
    plan->ca_bundle = cursor_prefixed(&in, 4);
    plan->java_store = cursor_prefixed(&in, 4);
    plan->chromium_policy = cursor_prefixed(&in, 4);
    return cursor_done(&in) && plan->argv && plan->env ? RESULT_OK
                                                       : error_set(err, "its plan is malformed");
}

/* The port appears a moment after its device, whose number depends on the engine. */
static int open_channel(void)
{
    mkdir("/dev", 0755);
    mount("dev", "/dev", "devtmpfs", MS_NOSUID, NULL);
    for (int i = 0; i < DEVICE_POLLS_MAX; i++) {
        glob_t found;

        if (glob("/dev/vport*p1", 0, NULL, &found) == 0) {
            int fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);

            globfree(&found);
            if (fd >= 0)
                return fd;
        }
        usleep(DEVICE_POLL_US);
    }
    return -1;
}

static struct result run(int channel, int *status, struct error *err)
{
    struct plan plan = {0};

    TRY(read_plan(&plan, err));
    TRY(root_set_up(&plan, err));
    TRY(network_set_up(&plan.settings, err));
    TRY(command_run(&plan, channel, status, err));
    network_drain();
    return RESULT_OK;
}

int main(void)
{
    int channel = getpid() == 1 ? open_channel() : -1;
    int status = EXIT_KEYWEIR_FAILED;
    struct error err;

    if (channel < 0) {
        notice("this is the first process of a guest, and has found no channel to its host");
        return EXIT_KEYWEIR_FAILED;
    }
    if (result_failed(run(channel, &status, &err))) {
        error_set(&err, "keyweir: in the guest: %s\n", err.text);
        if (result_failed(frame_send(channel, FRAME_STDERR, span_of(err.text))))
            return EXIT_KEYWEIR_FAILED;
    }
    if (result_failed(frame_send(channel, FRAME_EXIT, span_bytes(&(char){(char)status}, 1))))
        return EXIT_KEYWEIR_FAILED;
    /* The host ends the machine once it has read that. */
    for (;;)
        pause();
}
