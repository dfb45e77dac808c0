/* `exec`: this process keeps the user's terminal, and hands pipes to the sandbox's netd. */
#include <signal.h>

#include "base/options.h"
#include "base/streams.h"
#include "cli/command.h"
#include "console/console.h"
#include "console/interrupt.h"
#include "control/socket.h"

static const int passed_signals[] = {SIGWINCH, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                     SIGUSR1,  SIGUSR2, SIGTSTP, SIGCONT};

struct session {
    struct event_base *loop;
    struct console *console;
    struct event *events[1 + COUNT_OF(passed_signals)];
    int netd;
    struct buffer unread;
    int status;
    struct result outcome;
    struct error *err;
};

static void session_close(struct session *session)
{
    console_close(session->console);
    for (size_t i = 0; i < COUNT_OF(session->events); i++)
        if (session->events[i])
            event_free(session->events[i]);
    if (session->loop)
        event_base_free(session->loop);
    fd_close(&session->netd);
    buffer_free(&session->unread);
}

/* If netd has gone, the next read says so. */
static void pass_on(const struct session *session, int number)
{
    struct winsize size = {0};

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    if (result_failed(control_send(session->netd,
                                   number == SIGWINCH ? json_pack("{s:i, s:i}", "rows", size.ws_row,
                                                                  "columns", size.ws_col)
                                                      : json_pack("{s:i}", "signal", number),
                                   NULL)))
        return;
}

static void on_message(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;

    (void)what;
    do {
        json_auto_t *message = NULL;

        session->outcome = control_socket_hear(fd, &session->unread, &message, session->err);

        const char *text = json_string_value(json_object_get(message, "notice"));

        if (text) {
            console_notice(session->console, text);
        } else if (json_object_get(message, "wants_keys")) {
            console_want_keys(session->console);
        } else if (json_object_get(message, "stopped")) {
            if (console_suspend(session->console))
                pass_on(session, SIGCONT);
        } else {
            session->status = (int)json_integer_value(json_object_get(message, "exit"));
            if (json_is_true(json_object_get(message, "killed")))
                interrupt_note_death();
            event_base_loopbreak(session->loop);
            return;
        }
    } while (session->unread.len);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    const struct session *session = context;

    (void)what;
    if (number == SIGTSTP)
        console_expect_stop(session->console);
    if (number == SIGCONT)
        console_resume(session->console);
    pass_on(session, number);
}

static json_t *make_request(const char *const *command, const char *const *secrets,
                            const struct job_start *layout)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **values = NULL;

    TEXTS_FOREACH (secret, secrets) {
        const char *value = getenv(arena_printf(&arena, "%.*s", (int)strcspn(secret, "@"), secret));

        texts_add(&arena, &values, value ? value : "");
    }
    return json_pack("{s:s, s:o, s:o, s:o, s:[bbb], s:b, s:i, s:i, s:b}", "command", "exec", "argv",
                     control_pack_texts(command), "secrets", control_pack_texts(secrets), "value",
                     control_pack_texts(values), "terminals", layout->is_terminal[0],
                     layout->is_terminal[1], layout->is_terminal[2], "merges_errors",
                     layout->merges_errors, "rows", layout->size.ws_row, "columns",
                     layout->size.ws_col, "job_control", true);
}

static struct result run(const char *id, const char *const *command, const char *const *secrets,
                         int *status, struct error *err)
{
    CLEANUP(session_close) struct session session = {event_base_new(), .netd = -1, .err = err};
    struct console_streams streams;

    if (!session.loop)
        return error_no_memory(err);
    TRY(console_open(session.loop, CONSOLE_OF_GUEST, NULL, &session.console, &streams, err));
    TRY(control_socket_call(
        id, make_request(command, secrets, &streams.layout),
        &(struct descriptors){{streams.fds[0], streams.fds[1], streams.fds[2]}, 3}, &session.netd,
        err));
    console_let_go(session.console);
    for (size_t i = 0; i < COUNT_OF(session.events); i++) {
        session.events[i] =
            i ? evsignal_new(session.loop, passed_signals[i - 1], on_signal, &session)
              : event_new(session.loop, session.netd, EV_READ | EV_PERSIST, on_message, &session);
        if (!session.events[i] || event_add(session.events[i], NULL) < 0)
            return error_no_memory(err);
    }
    interrupt_watch();
    event_base_dispatch(session.loop);
    *status = session.status;

    struct error lost;
    struct result written = console_finish(session.console, status, &lost);

    if (result_failed(written) && !result_failed(session.outcome))
        *err = lost;
    return result_failed(written) ? written : session.outcome;
}

int command_exec(int argc, char **argv)
{
    static const char *const shell[] = {"/bin/sh", "-c",
                                        "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh", NULL};
    const char **secrets = NULL;
    const struct option_spec options[] = {{"secret", 0, "NAME[@HOST]",
                                           "a placeholder for this command alone; may be repeated",
                                           .list = &secrets}};
    const struct usage usage = {"exec [--secret NAME] ID [-- COMMAND...]",
                                "Runs COMMAND, or a shell, in a running microVM, as its user and "
                                "in its folder.\nExits with the command's status.",
                                options,
                                COUNT_OF(options),
                                .words_min = 1,
                                .words_max = 1,
                                .takes_command = true};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;
    int status = EXIT_KEYWEIR_FAILED;

    prepare_streams();
    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run(arguments.words[0],
                          arguments.command[0] ? (const char **)arguments.command : shell, secrets,
                          &status, &err)))
        return error_report(&err);
    return status;
}
