#include "netd/control_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"
#include "vault/base64.h"

#define ENDING ".sock"

enum {
    ID_LEN_MAX = 80,
    ANSWER_TIMEOUT_S = 60,
    READ_SIZE = 4096,
};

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

static int add_bytes(const char *bytes, size_t len, void *buffer)
{
    buffer_add(buffer, span_bytes(bytes, len));
    return 0;
}

struct result control_send(int fd, json_t *message, const struct descriptors *with)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    json_auto_t *owned = message;
    bool is_dumped = json_dump_callback(owned, add_bytes, &bytes, 0) == 0;

    buffer_add(&bytes, SPAN("\n"));
    errno = E2BIG;
    return result_from(is_dumped && !bytes.failed && bytes.len <= CONTROL_MESSAGE_MAX &&
                       send_with(fd, buffer_span(&bytes), with ? with : &(struct descriptors){0}) ==
                           (ssize_t)bytes.len);
}

bool control_take_line(struct buffer *bytes, json_t **message)
{
    const char *end = span_find(buffer_span(bytes), SPAN("\n"));

    if (!end)
        return false;
    *message = json_loadb(bytes->data, (size_t)(end - bytes->data), 0, NULL);
    buffer_drop_front(bytes, (size_t)(end - bytes->data) + 1);
    return true;
}

json_t *control_pack_texts(const char *const *texts)
{
    json_t *packed = json_array();

    TEXTS_FOREACH (text, texts) {
        CLEANUP(buffer_free) struct buffer encoded = {0};

        base64_encode(&encoded, span_of(text));
        json_array_append_new(packed, json_string(buffer_text(&encoded)));
    }
    return packed;
}

const char **control_unpack_texts(const json_t *packed, struct arena *arena)
{
    const char **texts = NULL;

    for (size_t i = 0; i < json_array_size(packed); i++) {
        CLEANUP(buffer_free) struct buffer text = {0};

        base64_decode(&text, span_of(json_string_value(json_array_get(packed, i))));
        texts_add(arena, &texts, arena_printf(arena, "%s", buffer_text(&text)));
    }
    return texts;
}

struct result control_socket_call(const char *id, json_t *request, const struct descriptors *with,
                                  int *fd, struct error *err)
{
    json_auto_t *owned = request;
    AUTO_CLOSE int folder = -1;

    TRY(id_check(id, err));
    TRY(open_folder(&folder, err));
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

    TRY(control_socket_call(id, request, NULL, &fd, err));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ANSWER_TIMEOUT_S, 0},
               sizeof(struct timeval));
    return control_socket_hear(fd, &rest, answer, err);
}

struct result control_socket_hear(int fd, struct buffer *rest, json_t **answer, struct error *err)
{
    while (!control_take_line(rest, answer)) {
        char *room = buffer_reserve(rest, READ_SIZE);
        ssize_t len = room ? TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE)) : 0;

        if (len <= 0)
            return error_set(err, "the sandbox %s",
                             len && errno == EAGAIN ? "did not answer within a minute"
                                                    : "ended before it answered");
        rest->len += (size_t)len;
    }
    return control_outcome(*answer, err);
}

struct result control_outcome(const json_t *answer, struct error *err)
{
    const char *text = json_string_value(json_object_get(answer, "error"));

    if (!text)
        return RESULT_OK;
    error_set(err, "%s", text);
    err->status = json_is_true(json_object_get(answer, "usage")) ? EXIT_USAGE : EXIT_KEYWEIR_FAILED;
    err->located = json_is_true(json_object_get(answer, "located"));
    return RESULT_FAILED;
}

json_t *json_text(const char *text)
{
    CLEANUP(buffer_free) struct buffer ascii = {0};
    json_t *string = text ? json_string(text) : NULL;

    text_as_ascii(&ascii, span_of(text));
    return string || !text ? string : json_string(buffer_text(&ascii));
}
