#include "selftest/program.h"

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

struct result program_start(struct program *program, const char *const *arguments,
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

    *program = (struct program){0, -1, input[1], output[0], memfd_create("errors", MFD_CLOEXEC)};
    if (!has_pipes || program->errors < 0 || fcntl(program->errors, F_SETFL, O_APPEND) < 0)
        return error_errno(err, "cannot make keyweir's streams");
    TRY(path_beside_program("keyweir", &path, err));
    texts_add(&arena, &argv, path.text);
    TEXTS_FOREACH (argument, arguments)
        texts_add(&arena, &argv, argument);
    if (arena.failed)
        return error_no_memory(err);
    TRY(spawn_start(&(struct spawn){(char **)argv, (char **)env,
                                    (int[]){its_input, its_output, program->errors}, 3, true},
                    &program->pid, err));
    program->ended = process_watch(program->pid);
    return program->ended < 0 ? error_errno(err, "cannot watch keyweir's process") : RESULT_OK;
}

int program_wait(struct program *program)
{
    int status = spawn_wait(program->pid);

    program->pid = 0;
    return status;
}

void program_add_errors(const struct program *program, struct buffer *out)
{
    char bytes[4096];
    ssize_t len;

    for (off_t at = 0; (len = pread(program->errors, bytes, sizeof bytes, at)) > 0; at += len)
        buffer_add(out, span_bytes(bytes, (size_t)len));
}

void program_close(struct program *program)
{
    if (program->pid > 0) {
        kill(program->pid, SIGKILL);
        program_wait(program);
    }
    fd_close(&program->ended);
    fd_close(&program->input);
    fd_close(&program->output);
    fd_close(&program->errors);
}
