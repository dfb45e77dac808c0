#include "supervisor/detach.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "audit/store.h"
#include "base/child.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"

enum {
    SHOWN_MAX = 8192
};

static _Noreturn void await_child(int announcement, struct child *child)
{
    struct buffer line = {0};
    struct error err;

    if (result_failed(fd_read_all(announcement, "the announcement", SIZE_MAX - 1, &line, &err)) ||
        line.len == 0)
        _exit(child_wait(child));
    if (dprintf(STDOUT_FILENO, "%s\n", buffer_text(&line)) >= 0 && close(STDOUT_FILENO) == 0)
        _exit(EXIT_SUCCESS);
    /* Its caller will take it for one that did not start. */
    error_errno(&err, "the sandbox was stopped, since its ID cannot be written to standard output");
    child_signal(child, SIGTERM);
    _exit(error_report(&err));
}

struct result detach_begin(struct detachment *detachment, struct error *err)
{
    int ends[2];

    /* Whoever waits for one of these to close would wait for the sandbox. */
    close_range(STDERR_FILENO + 1, ~0U, 0);

    struct child child = {.pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1};

    if (child.pid < 0)
        return error_errno(err, "cannot detach");
    close(ends[child.pid != 0]);
    if (child.pid)
        await_child(ends[0], &child);
    detachment->caller = ends[1];
    return RESULT_OK;
}

struct result detach_leave_terminal(struct detachment *detachment, const char *id,
                                    struct error *err)
{
    struct path path;

    TRY(folder_ensure(FOLDER_STATE, LOGS_FOLDER, &path, err));
    TRY(path_format(&path, err, "%s/%s" OUTPUT_ENDING, path.text, id));

    AUTO_CLOSE int output = open(path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (output < 0 || nothing < 0 ||
        (lseek(output, 0, SEEK_END) > 0 &&
         result_failed(
             fd_write_all(output, SPAN("\nkeyweir: another run with this ID starts here\n")))))
        return error_errno(err, "cannot write %s", path.text);
    detachment->output_start = lseek(output, 0, SEEK_END);
    detachment->callers_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    setsid();
    dup2(nothing, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    return RESULT_OK;
}

void detach_note_foreground_run(const char *id)
{
    struct error ignored;
    struct path path;

    if (result_failed(folder_path(FOLDER_STATE, LOGS_FOLDER, &path, &ignored)) ||
        result_failed(path_format(&path, &ignored, "%s/%s" OUTPUT_ENDING, path.text, id)))
        return;

    AUTO_CLOSE int output = open(path.text, O_WRONLY | O_APPEND | O_CLOEXEC);

    if (output >= 0)
        dprintf(output, "\nkeyweir: another run with this ID starts here, in the foreground, so "
                        "its output is not kept\n");
}

void detach_announce(struct detachment *detachment, const char *line)
{
    fd_close(&detachment->callers_errors);
    if (detachment->caller >= 0)
        dprintf(detachment->caller, "%s", line);
    fd_close(&detachment->caller);
}

void detach_show_output(struct detachment *detachment)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    char bytes[SHOWN_MAX];
    ssize_t len = detachment->callers_errors < 0
                      ? 0
                      : pread(STDERR_FILENO, bytes, sizeof bytes, detachment->output_start);

    text_for_terminal(&safe, span_bytes(bytes, len > 0 ? (size_t)len : 0));
    if (safe.len)
        dprintf(detachment->callers_errors, "%s", buffer_text(&safe));
    detachment->output_start += len > 0 ? len : 0;
}

void detach_end(struct detachment *detachment)
{
    detach_show_output(detachment);
    fd_close(&detachment->callers_errors);
}
