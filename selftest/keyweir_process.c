/* Starts keyweir with pipes for its input and output, and with a file for its errors. */
#include "selftest/keyweir_process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/paths.h"
#include "base/spawn.h"

int process_watch(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

struct result keyweir_start(struct keyweir_process *process, const char *const *arguments,
                            const char *const *env, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    bool has_pipes = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
    AUTO_CLOSE int its_input = input[0];
    AUTO_CLOSE int its_output = output[1];
    const char **argv = NULL;
    struct path path;

    *process = (struct keyweir_process){.pid = 0,
                                        .ended = -1,
                                        .input = input[1],
                                        .output = output[0],
                                        .errors = memfd_create("errors", MFD_CLOEXEC)};
    if (!has_pipes || process->errors < 0 || fcntl(process->errors, F_SETFL, O_APPEND) < 0)
        return error_errno(err, "cannot make keyweir's streams");
    TRY(path_beside_program("keyweir", &path, err));
    texts_add(&arena, &argv, path.text);
    TEXTS_FOREACH (argument, arguments)
        texts_add(&arena, &argv, argument);
    if (arena.failed)
        return error_no_memory(err);
    TRY(spawn_start(&(struct spawn){.argv = (char **)argv,
                                    .env = (char **)env,
                                    .fds = (int[]){its_input, its_output, process->errors},
                                    .fd_count = 3,
                                    .new_session = true},
                    &process->pid, err));
    process->ended = process_watch(process->pid);
    return process->ended < 0 ? error_errno(err, "cannot watch keyweir's process") : RESULT_OK;
}

int keyweir_wait(struct keyweir_process *process)
{
    int status = spawn_wait(process->pid);

    process->pid = 0;
    return status;
}

void keyweir_add_errors(const struct keyweir_process *process, struct buffer *out)
{
    char bytes[4096];
    ssize_t len;

    for (off_t at = 0; (len = pread(process->errors, bytes, sizeof bytes, at)) > 0; at += len)
        buffer_add(out, span_bytes(bytes, (size_t)len));
}

void keyweir_close(struct keyweir_process *process)
{
    if (process->pid > 0) {
        kill(process->pid, SIGKILL);
        keyweir_wait(process);
    }
    fd_close(&process->ended);
    fd_close(&process->input);
    fd_close(&process->output);
    fd_close(&process->errors);
}
