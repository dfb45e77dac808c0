/* Prepares the guest for Docker and podman, if the image has them or once they are installed. A
 * step that fails, as on a full disk, is left out: the guest must boot all the same, and the engine
 * says what it lacks. */
#include <errno.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/guest/runtime/runtime.h"

#define WRAPPER RUNTIME_FOLDER "/wrapper"
#define PODMAN_RUNTIMES "/etc/containers/containers.conf.d/keyweir.conf"
#define PODMAN_STORAGE "/etc/containers/storage.conf"
/* Beyond the ranges that useradd hands out. */
#define SUBORDINATE_IDS "700000000:65536"

enum {
    ID_FILE_SIZE_MAX = 16 << 20
};

static const char *const watched_programs[] = {"crun",   "dockerd", "newuidmap",
                                               "podman", "runc",    NULL};
static const struct account root = {0};

static const struct guest_plan *boot_plan;
static int disk_folder;

static bool is_installed(const char *program)
{
    struct path unused;

    return runtime_find_program(program, &unused);
}

static void try_to_put(const char *path, struct span content)
{
    struct error ignored;

    if (!files_is_in_volume(path) && result_failed(files_put(path, content, &ignored)))
        unlink(path); /* half a file of settings is worse than none */
}

static void prepare_any_engine(void)
{
    struct error ignored;

    try_to_put(RUNTIME_JAVA_STORE, boot_plan->java_store);
    mkdir(RUNTIME_TRUST, 0755);
    if (!result_failed(files_put(WRAPPER, SPAN(""), &ignored)))
        mount("/proc/self/exe", WRAPPER, NULL, MS_BIND, NULL);
    /* As systemd has it. Engines need it for volumes whose mounts propagate. */
    mount(NULL, "/", NULL, MS_SHARED | MS_REC, NULL);
    quotas_offer_all_controllers();
    /* If dockerd has to turn this on, it also drops what podman's bridge forwards. */
    if (result_failed(file_write_setting("/proc/sys/net/ipv4/ip_forward", "1")))
        notice("cannot forward containers' packets");
}

static void prepare_docker(const struct account *user, struct arena *arena)
{
    struct account docker = {0};
    struct error ignored;

    container_folders_mount_store(disk_folder, "docker", "/var/lib/docker", &root);
    container_folders_mount_store(disk_folder, "containerd", "/var/lib/containerd", &root);
    container_folders_mount_state("/var/run/docker", &root);
    container_folders_mount_state("/run/containerd", &root);
    docker_listen(user->user, result_failed(task_find_account("0:docker", arena, &docker, &ignored))
                                  ? 0
                                  : docker.group);
}

static void prepare_podman(const struct account *user, struct arena *arena)
{
    static const char *const state[] = {"/run/containers", "/run/crun", "/run/libpod",
                                        "/run/netns",      "/run/runc", NULL};

    TEXTS_FOREACH (path, state)
        container_folders_mount_state(path, &root);
    container_folders_mount_store(disk_folder, "podman", "/var/lib/containers/storage", &root);
    if (user->user == 0)
        return;
    container_folders_mount_state(arena_printf(arena, "/run/user/%u", user->user), user);
    /* For an ordinary user, podman 4 would otherwise copy every layer in full. */
    if (container_folders_mount_store(
            disk_folder, arena_printf(arena, "podman-%u", user->user),
            arena_printf(arena, "%s/.local/share/containers/storage", user->home), user) &&
        access(PODMAN_STORAGE, F_OK) < 0 && access("/usr/share/containers/storage.conf", F_OK) < 0)
        try_to_put(PODMAN_STORAGE,
                   SPAN("[storage]\ndriver = \"overlay\"\nrunroot = \"/run/containers/storage\"\n"
                        "graphroot = \"/var/lib/containers/storage\"\n"));
}

/* Without a range of IDs, an ordinary user's podman cannot unpack most images. */
static void add_subordinate_ids(const char *path, const struct account *user, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *number = arena_printf(arena, "%u", user->user);
    struct error ignored;

    if (files_is_in_volume(path))
        return;
    if (result_failed(file_read(path, ID_FILE_SIZE_MAX, &text, &ignored)) &&
        access(path, F_OK) == 0)
        return;
    for (struct span rest = buffer_span(&text); rest.len;) {
        struct span line = span_split(&rest, '\n');
        struct span owner = span_split(&line, ':');

        if (span_is(owner, user->name) || span_is(owner, number))
            return;
    }
    if (text.len && !span_ends_with(buffer_span(&text), SPAN("\n")))
        buffer_add(&text, SPAN("\n"));
    buffer_printf(&text, "%s:" SUBORDINATE_IDS "\n", user->name);
    if (text.failed || result_failed(file_replace(path, buffer_span(&text), 0644, &ignored)))
        notice("cannot add the user to %s", path);
}

static bool link_unless_present(const char *target, const char *path)
{
    struct error ignored;

    return !files_is_in_volume(path) && !result_failed(files_make_folder_for(path, &ignored)) &&
           (symlink(target, path) == 0 || errno == EEXIST);
}

/* dockerd finds its runtime on PATH, even if the user starts it. podman has a setting. */
static void wrap_runtimes(bool has_docker, bool has_podman, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer settings = {0};
    struct path real;

    buffer_add(&settings, SPAN("# keyweir writes this anew at each boot.\n[engine.runtimes]\n"));
    TEXTS_FOREACH (name, runtime_names) {
        const char *wrapper = arena_printf(arena, RUNTIME_WRAPPERS "/%s", name);

        if (!runtime_find_program(name, &real) || !link_unless_present(WRAPPER, wrapper))
            continue;
        buffer_printf(&settings, "%s = [\"%s\", \"%s\"]\n", name, wrapper, real.text);
        if (has_docker)
            link_unless_present(wrapper, arena_printf(arena, "/usr/local/sbin/%s", name));
    }
    if (has_podman)
        try_to_put(PODMAN_RUNTIMES, buffer_span(&settings));
}

static void prepare_what_is_installed(void)
{
    static bool has_docker;
    static bool has_podman;
    CLEANUP(arena_free) struct arena arena = {0};
    bool is_docker_new = !has_docker && is_installed("dockerd");
    bool is_podman_new = !has_podman && is_installed("podman");
    struct account user;
    struct error ignored;

    if (!has_docker && !has_podman) {
        if (!is_docker_new && !is_podman_new)
            return;
        prepare_any_engine();
    }
    has_docker |= is_docker_new;
    has_podman |= is_podman_new;
    if (result_failed(task_find_account(boot_plan->user, &arena, &user, &ignored)))
        user = root;
    wrap_runtimes(has_docker, has_podman, &arena);
    if (is_docker_new)
        prepare_docker(&user, &arena);
    if (is_podman_new)
        prepare_podman(&user, &arena);
    if (has_podman && user.user != 0 && user.name && is_installed("newuidmap")) {
        add_subordinate_ids("/etc/subuid", &user, &arena);
        add_subordinate_ids("/etc/subgid", &user, &arena);
    }
}

struct result containers_watch(const struct guest_plan *plan, int disk, int *events,
                               struct error *err)
{
    boot_plan = plan;
    disk_folder = disk;
    *events = -1;
    /* The image that a setup leaves could not hold what an engine stores. */
    if (plan->settings.lists_changes)
        return RESULT_OK;
    if ((*events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        return error_errno(err, "cannot watch for container engines");
    TEXTS_FOREACH (folder, runtime_program_folders)
        inotify_add_watch(*events, folder, IN_CREATE | IN_MOVED_TO | IN_ATTRIB);
    prepare_what_is_installed();
    return RESULT_OK;
}

void containers_notice_installs(int events)
{
    _Alignas(struct inotify_event) char bytes[1 << 14];
    ssize_t len = read(events, bytes, sizeof bytes);
    bool is_of_interest = false;

    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const struct inotify_event *)(bytes + at);

        is_of_interest |= event->mask & IN_Q_OVERFLOW ||
                          (event->len && texts_contain(watched_programs, span_of(event->name)));
        at += (ssize_t)(sizeof *event + event->len);
    }
    if (is_of_interest)
        prepare_what_is_installed();
}
