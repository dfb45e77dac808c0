/* Runs `keyweir` for a tenant. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "api/daemon/request.h"
#include "base/folders.h"
#include "base/owning_event.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/sandbox.h"

enum {
    TIME_LIMIT_S = 1800 /* a first start may pull an image and build a kernel */
};

static int reap(struct helper *helper)
{
    kill(helper->pid, SIGKILL);

    int status = spawn_wait(helper->pid);

    helper->pid = 0;
    close_event(&helper->exited);
    return status;
}

void helper_stop(struct helper *helper)
{
    if (helper->pid <= 0)
        return;
    reap(helper);
    fd_close(&helper->words);
}

static void on_exited(evutil_socket_t fd, short what, void *context)
{
    struct helper *helper = context;
    CLEANUP(buffer_free) struct buffer words = {0};
    int status = reap(helper);
    struct error err;
    char last[sizeof err.text - 1];
    off_t size = lseek(helper->words, 0, SEEK_END);
    ssize_t len = pread(helper->words, last, sizeof last,
                        size > (off_t)sizeof last ? size - (off_t)sizeof last : 0);

    (void)fd;
    fd_close(&helper->words);
    replace_all(&words, span_bytes(last, len > 0 ? (size_t)len - 1 : 0), SPAN("keyweir: "),
                SPAN(""));
    if (what & EV_TIMEOUT)
        error_set(&err, "it took longer than %d s", TIME_LIMIT_S);
    else if (words.len)
        error_set(&err, "%s", buffer_text(&words));
    else
        error_set(&err, "keyweir ended with the status %d", status);
    err.code = status == EXIT_USAGE || status == EXIT_NOT_FOUND || status == EXIT_CANNOT_EXECUTE
                   ? ERROR_USAGE
                   : ERROR_FAILED;
    helper->done(status ? &err : NULL, helper->context);
}

struct result helper_start(struct helper *helper, const char *tenant, const char *const *arguments,
                           const char *const *variables, int input, int output, struct error *err)
{
    const struct daemon *daemon = helper->daemon;
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int words = memfd_create("words", MFD_CLOEXEC);
    const int fds[] = {input, output, words};
    const char **argv = NULL;
    const char **env = NULL;

    texts_add(&arena, &argv, daemon->program.text);
    TEXTS_FOREACH (argument, arguments)
        texts_add(&arena, &argv, argument);
    texts_add(&arena, &env,
              arena_printf(&arena, "KEYWEIR_STATE_DIR=%s", tenant_state(daemon, tenant, &arena)));
    texts_add(&arena, &env, arena_printf(&arena, HOST_STATE_VARIABLE "=%s", daemon->state.text));
    TEXTS_FOREACH (variable, variables)
        texts_add(&arena, &env, variable);
    TEXTS_FOREACH (variable, helper->gets_our_variables ? environ : NULL)
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)) &&
            !span_starts_with(span_of(variable), SPAN("KEYWEIR_STATE_DIR=")))
            texts_add(&arena, &env, variable);
    if (arena.failed || words < 0)
        return error_errno(err, "cannot start keyweir");
    TRY(spawn_start(
        &(struct spawn){(char **)argv, (char **)env, fds, COUNT_OF(fds), .new_session = true},
        &helper->pid, err));
    helper->words = fd_move(&words);

    int process = pidfd_open(helper->pid, 0);

    helper->exited =
        process < 0 ? NULL : event_new(daemon->loop, process, EV_READ, on_exited, helper);
    if (helper->exited && event_add(helper->exited, &(struct timeval){TIME_LIMIT_S, 0}) == 0)
        return RESULT_OK;
    error_errno(err, "cannot watch keyweir");
    helper_stop(helper);
    return RESULT_FAILED;
}
