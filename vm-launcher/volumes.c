/* Starts the jailed virtiofsd that serves all of a guest's volumes. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/spawn.h"
#include "vm-launcher/launcher.h"

uint32_t volumes_read_only(const struct machine_spec *machine)
{
    uint32_t bits = 0;

    for (size_t i = 0; i < machine->volume_count; i++)
        bits |= (uint32_t)machine->volumes[i].is_read_only << i;
    return bits;
}

/* Adds those of `paths` that lie in a volume, as the jail has them. */
static void add_covers(struct buffer *plan, const struct machine_spec *machine,
                       const char *const *paths)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **within = NULL;

    TEXTS_FOREACH (path, paths)
        for (size_t i = 0; i < machine->volume_count; i++) {
            const char *rest = path_within(path, machine->volumes[i].source);

            if (rest)
                texts_add(&arena, &within, arena_printf(&arena, SHARE_FOLDER "/%zu%s", i, rest));
        }
    texts_encode(plan, within);
    plan->failed |= arena.failed;
}

static struct result make_plan(const struct vm_boot *boot, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer plan = {0};
    const struct machine_spec *machine = boot->machine;
    const char *sources[VOLUMES_MAX + 1] = {0};
    struct path found;
    AUTO_FREE char *program =
        path_find_program("virtiofsd", &found) ? realpath(found.text, NULL) : NULL;

    if (!program)
        return error_set(err, "volumes need virtiofsd; 'keyweir doctor' says how to get it");
    for (size_t i = 0; i < machine->volume_count; i++)
        sources[i] = machine->volumes[i].source;
    buffer_add_string(&plan, program);
    buffer_add_number(&plan, boot->owner.user, 4);
    buffer_add_number(&plan, boot->owner.group, 4);
    buffer_add_number(&plan, volumes_read_only(machine), 4);
    texts_encode(&plan, sources);
    add_covers(&plan, machine, boot->covers.protected);
    add_covers(&plan, machine, boot->covers.hidden);
    add_covers(&plan, machine, boot->covers.tracked);
    return plan.failed ? error_no_memory(err) : file_in_memory("plan", buffer_span(&plan), fd, err);
}

/* virtiofsd takes only a listening socket. Its name is gone again before anyone else can use it. */
static struct result connect_pair(int *listener, int *client, struct error *err)
{
    struct sockaddr_un address = {AF_UNIX};
    struct path path;

    TRY(folder_ensure(FOLDER_STATE, DISKS_FOLDER, &path, err));

    AUTO_CLOSE int folder = open(path.text, O_PATH | O_CLOEXEC);

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/.volumes-%d", folder,
             getpid());
    unlink(address.sun_path);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    bool is_connected = bind(*listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                        listen(*listener, 1) == 0 &&
                        connect(*client, (struct sockaddr *)&address, sizeof address) == 0;
    struct result result =
        is_connected ? RESULT_OK : error_errno(err, "cannot make a socket in %s", path.text);

    unlink(address.sun_path);
    return result;
}

struct result volumes_serve(const struct vm_boot *boot, int log, pid_t *pid, int *server,
                            struct error *err)
{
    AUTO_CLOSE int listener = -1;
    AUTO_CLOSE int plan = -1;
    struct path program;

    TRY(path_beside_program("keyweir-share", &program, err));
    TRY(make_plan(boot, &plan, err));
    TRY(connect_pair(&listener, server, err));

    const int fds[SHARE_FD_COUNT] = {-1, log, log, listener, plan};

    return spawn_start(
        &(struct spawn){(char *[]){program.text, NULL}, NULL, fds, COUNT_OF(fds), true,
                        CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
                        boot->user_namespace},
        pid, err);
}
