/* Starts keyweir with pipes for its input and output, and with a file for its errors. */
#include "selftest/trial/keyweir_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/helper.h"

int process_watch(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

struct result keyweir_start(struct keyweir_process *process, const char *const *arguments,
                            const char *const *env, struct error *err)
{
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    bool has_pipes = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
    AUTO_CLOSE int its_input = input[0];
    AUTO_CLOSE int its_output = output[1];

    *process = (struct keyweir_process){.ended = -1,
                                        .input = input[1],
                                        .output = output[0],
                                        .errors = memfd_create("errors", MFD_CLOEXEC)};
    if (!has_pipes || process->errors < 0 || fcntl(process->errors, F_SETFL, O_APPEND) < 0)
        return error_errno(err, "cannot make keyweir's streams");

    const int fds[] = {its_input, its_output, process->errors};
    const struct spawn spawn = {.argv = (char **)arguments,
                                .env = (char **)env,
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true};

    TRY(helper_spawn(&process->child, HELPER_KEYWEIR, &spawn, err));
    process->ended = process_watch(process->child.pid);
    return process->ended < 0 ? error_errno(err, "cannot watch keyweir's process") : RESULT_OK;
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
    child_kill(&process->child);
    fd_close(&process->ended);
    fd_close(&process->input);
    fd_close(&process->output);
    fd_close(&process->errors);
}
