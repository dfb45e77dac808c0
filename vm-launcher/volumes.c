/* Starts the jailed virtiofsd that serves all of a guest's volumes. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/helper.h"
#include "vm-launcher/launcher.h"
#include "vm-launcher/share_plan.h"

/* The files that git tracks at or below `hidden`, relative to it. */
static const char **tracked_within(const struct vm_boot *boot, const char *hidden,
                                   struct arena *arena, bool *is_tracked)
{
    const char **names = NULL;

    *is_tracked = false;
    TEXTS_FOREACH (file, boot->covers.tracked) {
        const char *below = path_within(file, hidden);

        *is_tracked |= below != NULL;
        if (below && *below)
            texts_add(arena, &names, below + 1);
    }
    return names;
}

/* Adds the cover to each volume that contains its path, and translates the path into the jail. */
static void add_cover(struct share_plan *plan, struct cover cover, struct arena *arena)
{
    const char *host_path = cover.path;

    for (size_t i = 0; i < plan->volume_count; i++) {
        const char *below = path_within(host_path, plan->volumes[i].source);

        if (below) {
            cover.path = arena_printf(arena, SHARE_FOLDER "/%zu%s", i, below);
            plan->covers[plan->cover_count++] = cover;
        }
    }
}

static void add_covers(struct share_plan *plan, const struct vm_boot *boot, struct arena *arena)
{
    size_t paths = texts_count(boot->covers.protected) + texts_count(boot->covers.hidden);

    if (!(plan->covers = arena_alloc(arena, paths * plan->volume_count * sizeof *plan->covers)))
        return;
    TEXTS_FOREACH (path, boot->covers.protected)
        add_cover(plan, (struct cover){.kind = COVER_READ_ONLY, .path = path}, arena);
    TEXTS_FOREACH (path, boot->covers.hidden) {
        bool is_tracked;
        const char **names = tracked_within(boot, path, arena, &is_tracked);

        add_cover(plan,
                  (struct cover){
                      .kind = is_tracked ? COVER_BLOCK : COVER_HIDE, .path = path, .names = names},
                  arena);
    }
}

static struct result make_plan(const struct vm_boot *boot, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct machine_spec *machine = boot->machine;
    struct path found;
    AUTO_FREE char *virtiofsd =
        path_find_program("virtiofsd", &found) ? realpath(found.text, NULL) : NULL;
    struct share_plan plan = {.virtiofsd = virtiofsd,
                              .guest_user = boot->owner.user,
                              .guest_group = boot->owner.group,
                              .volume_count = machine->volume_count};

    if (!virtiofsd)
        return error_set(err, "volumes need virtiofsd; 'keyweir doctor' says how to get it");
    for (size_t i = 0; i < machine->volume_count; i++)
        plan.volumes[i] = (struct shared_volume){.source = machine->volumes[i].source,
                                                 .is_read_only = machine->volumes[i].is_read_only};
    add_covers(&plan, boot, &arena);
    share_plan_encode(&encoded, &plan);
    if (encoded.failed || arena.failed)
        return error_no_memory(err);
    return file_in_memory("plan", buffer_span(&encoded), fd, err);
}

/* virtiofsd takes only a listening socket. We connect to it, and remove its name at once. */
static struct result connect_pair(int *listener, int *client, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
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

struct result volumes_serve(const struct vm_boot *boot, int log, struct child *share, int *server,
                            struct error *err)
{
    AUTO_CLOSE int listener = -1;
    AUTO_CLOSE int plan = -1;

    TRY(make_plan(boot, &plan, err));
    TRY(connect_pair(&listener, server, err));

    const int fds[SHARE_FD_COUNT] = {[STDIN_FILENO] = -1,
                                     [STDOUT_FILENO] = log,
                                     [STDERR_FILENO] = log,
                                     [SHARE_FD_LISTENER] = listener,
                                     [SHARE_FD_PLAN] = plan};
    const struct spawn spawn = {.fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                              CLONE_NEWIPC | CLONE_NEWUTS,
                                .user_namespace = boot->user_namespace};

    return helper_spawn(share, HELPER_SHARE, &spawn, err);
}
