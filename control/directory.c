/* The folder of control sockets. */
#include "control/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/folders.h"
#include "base/random.h"
#include "base/text.h"

#define SOCKET_ENDING ".sock"
#define FILES_ENDING ".files"
#define ID_ALPHABET "abcdefghijkmnpqrstuvwxyz23456789"

enum {
    ID_LEN_MAX = 80,
    ID_RANDOM_LEN = 12,
};

const char *sandbox_id_make(struct arena *arena, const char *name)
{
    char random[ID_RANDOM_LEN + 1];

    random_text(random, ID_RANDOM_LEN, ID_ALPHABET);
    return arena_printf(arena, "%s-%s", name, random);
}

bool sandbox_id_is_made_from(const char *id, const char *name)
{
    size_t len = strlen(name);

    return strlen(id) == len + 1 + ID_RANDOM_LEN && strncmp(id, name, len) == 0 && id[len] == '-' &&
           strspn(id + len + 1, ID_ALPHABET) == ID_RANDOM_LEN;
}

struct result sandbox_id_check(const char *id, struct error *err)
{
    if (!is_plain_name(id, ID_LEN_MAX))
        return error_usage(err, "'%s' is no ID: one has " PLAIN_NAME_RULE, id, ID_LEN_MAX);
    return RESULT_OK;
}

static struct result find_folder(const char *state, struct path *path, struct error *err)
{
    return state ? path_format(path, err, "%s/" CONTROL_FOLDER, state)
                 : folder_path(FOLDER_STATE, CONTROL_FOLDER, path, err);
}

static struct result open_folder(const char *state, int *folder, struct error *err)
{
    struct path path;

    if (state) {
        TRY(find_folder(state, &path, err));
        TRY(folder_make(path.text, 0700, err));
    } else {
        TRY(folder_ensure(FOLDER_STATE, CONTROL_FOLDER, &path, err));
    }
    *folder = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *folder < 0 ? error_errno(err, "cannot open %s", path.text) : RESULT_OK;
}

/* A socket's path has at most 107 bytes, so this one goes through the folder's descriptor. */
static struct sockaddr_un socket_address(int folder, const char *id)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.*s" SOCKET_ENDING,
             folder, ID_LEN_MAX, id);
    return address;
}

/* Returns -1 on failure, and errno tells the cause. */
static int connect_to(int folder, const char *id, int type)
{
    struct sockaddr_un address = socket_address(folder, id);
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        fd_close(&fd);
    return fd;
}

static bool means_nobody_listens(int cause)
{
    return cause == ECONNREFUSED || cause == ENOENT;
}

/* A live stream socket refuses a datagram socket with EPROTOTYPE, and its owner is not woken. */
static bool is_listening(int folder, const char *id)
{
    AUTO_CLOSE int fd = connect_to(folder, id, SOCK_DGRAM);

    return fd >= 0 || !means_nobody_listens(errno);
}

static void remove_files(int folder, const char *id)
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

/* Returns the running sandboxes, and removes what the dead ones have left. It locks the folder
 * until `folder` is closed, so that no new socket is removed in place of a dead one. */
static const char **lock_and_sweep(int folder, struct arena *arena)
{
    const char **running = NULL;
    struct dirent **entries;

    flock(folder, LOCK_EX);

    int count = scandirat(folder, ".", &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        struct span name = span_of(entries[i]->d_name);

        if (span_ends_with(name, SPAN(SOCKET_ENDING))) {
            const char *id =
                arena_printf(arena, "%.*s", (int)(name.len - strlen(SOCKET_ENDING)), name.data);

            if (is_listening(folder, id)) {
                texts_add(arena, &running, id);
            } else {
                remove_files(folder, id);
                unlinkat(folder, name.data, 0);
            }
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return running;
}

struct result control_list(const char *state, struct arena *arena, const char ***ids,
                           struct error *err)
{
    AUTO_CLOSE int folder = -1;

    TRY(open_folder(state, &folder, err));
    *ids = lock_and_sweep(folder, arena);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

bool control_is_running(struct control_address address)
{
    AUTO_CLOSE int folder = -1;
    struct error ignored;

    return result_failed(open_folder(address.state, &folder, &ignored)) ||
           is_listening(folder, address.id);
}

struct result control_connect(struct control_address address, int *fd, struct error *err)
{
    AUTO_CLOSE int folder = -1;

    TRY(sandbox_id_check(address.id, err));
    TRY(open_folder(address.state, &folder, err));
    if ((*fd = connect_to(folder, address.id, SOCK_STREAM)) >= 0)
        return RESULT_OK;
    if (means_nobody_listens(errno))
        return error_with_code(err, ERROR_NOT_FOUND, "no sandbox with the ID '%s' is running",
                               address.id);
    return error_with_code(err, ERROR_UNAVAILABLE, "cannot reach the sandbox: %s", strerror(errno));
}

struct result control_listen(struct control_address address, int *listener, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int folder = -1;

    TRY(open_folder(address.state, &folder, err));
    if (texts_contain(lock_and_sweep(folder, &arena), span_of(address.id)))
        return error_with_code(
            err, ERROR_EXISTS,
            "a sandbox with the ID '%s' is running; stop it, or give another --id", address.id);

    struct sockaddr_un name = socket_address(folder, address.id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot make the control socket in the state folder");
    *listener = fd_move(&fd);
    return RESULT_OK;
}

void control_remove(struct control_address address)
{
    AUTO_CLOSE int folder = -1;
    struct error ignored;

    if (result_failed(open_folder(address.state, &folder, &ignored)))
        return;

    struct sockaddr_un name = socket_address(folder, address.id);

    remove_files(folder, address.id);
    unlink(name.sun_path);
}

struct result control_files_path(struct control_address address, struct path *path,
                                 struct error *err)
{
    TRY(find_folder(address.state, path, err));
    return path_format(path, err, "%s/%s" FILES_ENDING, path->text, address.id);
}

void control_files_remove(struct control_address address)
{
    AUTO_CLOSE int folder = -1;
    struct error ignored;

    if (!result_failed(open_folder(address.state, &folder, &ignored)))
        remove_files(folder, address.id);
}
