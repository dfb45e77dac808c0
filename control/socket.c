#include "control/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/random.h"
#include "base/text.h"

#define ENDING ".sock"

enum {
    ID_LEN_MAX = 80,
    ID_RANDOM_LEN = 12,
    ANSWER_TIMEOUT_S = 60,
    WAKE_EVERY_MS = 20,
};

const char *id_make(struct arena *arena, const char *name)
{
    char random[ID_RANDOM_LEN + 1];

    random_text(random, ID_RANDOM_LEN, "abcdefghijkmnpqrstuvwxyz23456789");
    return arena_printf(arena, "%s-%s", name, random);
}

struct result id_check(const char *id, struct error *err)
{
    if (!is_plain_name(id, ID_LEN_MAX))
        return error_usage(err, "'%s' is no ID: one has " PLAIN_NAME_RULE, id, ID_LEN_MAX);
    return RESULT_OK;
}

struct result control_folder_open(const char *below, int *folder, struct error *err)
{
    struct path path;

    TRY(folder_ensure(FOLDER_STATE, below, &path, err));
    *folder = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *folder < 0 ? error_errno(err, "cannot open %s", path.text) : RESULT_OK;
}

static struct result open_folder(int *folder, struct error *err)
{
    return control_folder_open(CONTROL_FOLDER, folder, err);
}

struct result control_files_folder(const char *id, struct path *path, struct error *err)
{
    TRY(folder_path(FOLDER_STATE, CONTROL_FOLDER, path, err));
    return path_format(path, err, "%s/%s" FILES_ENDING, path->text, id);
}

void control_files_remove(int folder, const char *id)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *files = arena_printf(&arena, "/proc/self/fd/%d/%s" FILES_ENDING, folder, id);

    TEXTS_FOREACH (name, folder_list(&arena, files)) {
        const char *path = arena_printf(&arena, "%s/%s", files, name);

        umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW); /* it may be a network namespace */
        unlink(path);
    }
    rmdir(files);
}

/* By way of the folder's descriptor, since a socket's path can only be short. */
static struct sockaddr_un address_of(int folder, const char *id)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.*s" ENDING, folder,
             ID_LEN_MAX, id);
    return address;
}

int control_connect(int folder, const char *id, int type)
{
    struct sockaddr_un address = address_of(folder, id);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        fd_close(&fd);
    return fd;
}

/* A live socket refuses the wrong type as such, without waking its sandbox. */
bool control_is_running(int folder, const char *id)
{
    AUTO_CLOSE int fd = control_connect(folder, id, SOCK_DGRAM);

    return fd >= 0 || (errno != ECONNREFUSED && errno != ENOENT);
}

/* The caller holds the folder's lock, so no new socket is taken for the dead one before it. */
static void sweep(int folder, struct arena *arena, const char ***running)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        struct span name = span_of(entries[i]->d_name);

        if (span_ends_with(name, SPAN(ENDING))) {
            const char *id =
                arena_printf(arena, "%.*s", (int)(name.len - strlen(ENDING)), name.data);

            if (control_is_running(folder, id)) {
                texts_add(arena, running, id);
            } else {
                control_files_remove(folder, id);
                unlinkat(folder, name.data, 0);
            }
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

struct result control_socket_listen(const char *id, int *listener, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int folder = -1;
    const char **running = NULL;

    TRY(open_folder(&folder, err));
    flock(folder, LOCK_EX);
    sweep(folder, &arena, &running);
    if (texts_contain(running, span_of(id)))
        return error_usage(
            err, "a sandbox with the ID '%s' is running; stop it, or give another --id", id);

    struct sockaddr_un address = address_of(folder, id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot make the control socket in the state folder");
    *listener = fd_move(&fd);
    return RESULT_OK;
}

void control_socket_remove(const char *id)
{
    AUTO_CLOSE int folder = -1;
    struct error ignored;

    if (!result_failed(open_folder(&folder, &ignored))) {
        struct sockaddr_un address = address_of(folder, id);

        control_files_remove(folder, id);
        unlink(address.sun_path);
    }
}

const char **control_folder_list(int folder, struct arena *arena)
{
    const char **ids = NULL;

    flock(folder, LOCK_EX);
    sweep(folder, arena, &ids);
    flock(folder, LOCK_UN);
    return ids;
}

struct result control_socket_list(struct arena *arena, const char ***ids, struct error *err)
{
    AUTO_CLOSE int folder = -1;

    TRY(open_folder(&folder, err));
    *ids = control_folder_list(folder, arena);
    return RESULT_OK;
}

static pid_t suspended_peer(int fd)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    struct error ignored;
    struct ucred netd;
    struct path path;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &netd, &(socklen_t){sizeof netd}) < 0 ||
        result_failed(path_format(&path, &ignored, "/proc/%d/status", (int)netd.pid)) ||
        result_failed(file_read(path.text, SIZE_MAX - 1, &status, &ignored)))
        return 0;
    return strstr(buffer_text(&status), "\nState:\tT") ? netd.pid : 0;
}

pid_t control_suspended(const char *id)
{
    AUTO_CLOSE int folder = -1;
    struct error ignored;

    if (result_failed(id_check(id, &ignored)) || result_failed(open_folder(&folder, &ignored)))
        return 0;

    AUTO_CLOSE int fd = control_connect(folder, id, SOCK_STREAM | SOCK_NONBLOCK);

    return suspended_peer(fd);
}

/* A command that stops itself again and again suspends netd each time, before that has heard us. */
static void keep_awake_until_answer(int fd)
{
    while (poll(&(struct pollfd){fd, POLLIN}, 1, WAKE_EVERY_MS) == 0) {
        pid_t suspended = suspended_peer(fd);

        if (suspended)
            kill(suspended, SIGCONT);
    }
}

struct result control_socket_call(const char *id, json_t *request, const struct descriptors *with,
                                  int *fd, struct error *err)
{
    json_auto_t *owned = request;
    AUTO_CLOSE int folder = -1;

    TRY(id_check(id, err));
    TRY(open_folder(&folder, err));

    pid_t suspended = control_suspended(id);

    if (suspended &&
        span_is(span_of(json_string_value(json_object_get(request, "command"))), "stop"))
        kill(suspended, SIGCONT);
    else if (suspended)
        return error_set(
            err, "the sandbox '%s' is suspended; continue it with fg or bg, or stop it", id);
    if ((*fd = control_connect(folder, id, SOCK_STREAM)) < 0)
        return error_usage(err, "no sandbox with the ID '%s' is running; 'keyweir ls' lists them",
                           id);
    if (result_failed(control_send(*fd, MOVE(owned), with)))
        return error_errno(err, "cannot ask the sandbox '%s'", id);
    return RESULT_OK;
}

struct result control_socket_ask(const char *id, json_t *request, json_t **answer,
                                 struct error *err)
{
    CLEANUP(buffer_free) struct buffer rest = {0};
    AUTO_CLOSE int fd = -1;
    /* A guest that is stopped first writes out its files, and netd limits that time itself. */
    bool is_stop = span_is(span_of(json_string_value(json_object_get(request, "command"))), "stop");

    TRY(control_socket_call(id, request, NULL, &fd, err));
    if (is_stop)
        keep_awake_until_answer(fd);
    else
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ANSWER_TIMEOUT_S, 0},
                   sizeof(struct timeval));
    return control_socket_hear(fd, &rest, answer, err);
}
