#include "vm-launcher/inspect/program/commits.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/git_folders.h"
#include "vm-launcher/inspect/program/objects.h"
#include "vm-launcher/inspect/protocol.h"

enum {
    QUESTION_TIME_LIMIT_MS = 3000,
    REQUEST_TIME_LIMIT_MS = 10000,
};

static _Noreturn void answer_as_child(int socket)
{
    bool is_loaded;

    close(INSPECTOR_FD_CALLER);
    is_loaded = git_objects_load();
    for (;;) {
        CLEANUP(buffer_free) struct buffer message = {0};
        CLEANUP(buffer_free) struct buffer reply = {0};

        if (result_failed(inspector_message_receive(socket, &message, INSPECTOR_NO_TIME_LIMIT)))
            _exit(EXIT_SUCCESS);

        struct nv_reader request = nv_read(buffer_span(&message));
        CLEANUP(buffer_free) struct buffer bytes = {0};

        nv_add_number(&reply, "lacks_libgit2", !is_loaded);
        nv_add_number(&reply, "has",
                      is_loaded && git_objects_have(
                                       nv_text(&request, "git_folder"), nv_text(&request, "path"),
                                       nv_flag(&request, "wants_bytes") ? &bytes : NULL));
        nv_add_bytes(&reply, "bytes", buffer_span(&bytes));
        if (result_failed(inspector_message_send(socket, &reply, INSPECTOR_NO_TIME_LIMIT)))
            _exit(EXIT_FAILURE);
    }
}

static bool start_child(struct commit_reader *reader)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return false;

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t child = fork();

    if (child == 0) {
        fd_close(&ours);
        answer_as_child(theirs);
    }
    if (child < 0)
        return false;
    reader->child = child;
    reader->socket = fd_move(&ours);
    return true;
}

void commit_reader_rest(struct commit_reader *reader)
{
    if (!reader->child)
        return;
    fd_close(&reader->socket);
    kill(reader->child, SIGKILL);
    waitpid(reader->child, NULL, 0);
    reader->child = 0;
}

void commit_reader_renew(struct commit_reader *reader)
{
    reader->spent_ms = 0;
}

static bool ask_child(struct commit_reader *reader, const struct buffer *request,
                      struct buffer *bytes)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    if (!reader->child && !start_child(reader))
        return false;
    if (result_failed(inspector_message_send(reader->socket, request, QUESTION_TIME_LIMIT_MS)) ||
        result_failed(
            inspector_message_receive(reader->socket, &message, QUESTION_TIME_LIMIT_MS))) {
        commit_reader_rest(reader);
        return false;
    }

    struct nv_reader reply = nv_read(buffer_span(&message));

    reader->lacks_libgit2 = nv_flag(&reply, "lacks_libgit2");
    if (bytes)
        buffer_add(bytes, nv_bytes(&reply, "bytes"));
    return nv_flag(&reply, "has") && !(bytes && bytes->failed);
}

static bool commit_has(struct commit_reader *reader, const char *path, struct buffer *bytes)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer request = {0};
    struct git_folders folders;

    /* No commit has a path within .git. */
    if (reader->spent_ms >= REQUEST_TIME_LIMIT_MS || strstr(path, "/.git/") ||
        !git_folders_above(&arena, path, &folders) || arena.failed)
        return false;
    nv_add_text(&request, "git_folder", folders.own);
    nv_add_text(&request, "path", path + strlen(folders.work_tree) + 1);
    nv_add_number(&request, "wants_bytes", bytes != NULL);

    uint64_t start = clock_awake_ms();
    bool has = ask_child(reader, &request, bytes);

    reader->spent_ms += clock_awake_ms() - start;
    return has;
}

bool commit_has_path(struct commit_reader *reader, const char *path)
{
    return commit_has(reader, path, NULL);
}

bool commit_read_file(struct commit_reader *reader, const char *path, struct buffer *bytes)
{
    return commit_has(reader, path, bytes);
}
