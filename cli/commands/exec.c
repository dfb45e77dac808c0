/* `keyweir exec`: this process keeps the user's terminal, and hands pipes to the supervisor. */
#include <signal.h>

#include "base/options.h"
#include "base/streams.h"
#include "cli/commands/command.h"
#include "cli/common/docker_options.h"
#include "cli/common/sandbox_call.h"
#include "console/console.h"
#include "console/interrupt.h"
#include "control/watch.h"
#include "policy/files/env_option.h"

static const int passed_signals[] = {SIGWINCH, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                     SIGUSR1,  SIGUSR2, SIGTSTP, SIGCONT};

struct exec_session {
    struct event_base *loop;
    struct console *console;
    struct control_watch *watch;
    struct event *signals[COUNT_OF(passed_signals)];
    int status;
    struct result outcome;
    struct error *err;
};

static void session_close(struct exec_session *session)
{
    console_close(session->console);
    for (size_t i = 0; i < COUNT_OF(session->signals); i++)
        if (session->signals[i])
            event_free(session->signals[i]);
    control_watch_free(session->watch);
    if (session->loop)
        event_base_free(session->loop);
}

static struct control_terminal_size as_terminal_size(struct winsize size)
{
    return (struct control_terminal_size){.rows = size.ws_row, .columns = size.ws_col};
}

static void send_signal(const struct exec_session *session, int number)
{
    struct control_input input = {.kind = CONTROL_INPUT_SIGNAL, .signal = (uint8_t)number};

    control_call_send(control_watch_call(session->watch), &input);
}

static void send_size(const struct exec_session *session)
{
    struct winsize size = {0};

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);

    struct control_input input = {.kind = CONTROL_INPUT_RESIZE, .size = as_terminal_size(size)};

    control_call_send(control_watch_call(session->watch), &input);
}

static void on_event(const struct control_event *event, void *context)
{
    const struct exec_session *session = context;

    if (event->kind == CONTROL_EVENT_NOTICE)
        console_notice(session->console, event->notice);
    else if (event->kind == CONTROL_EVENT_RAW_MODE)
        console_note_raw_mode(session->console, event->is_raw);
    else if (event->kind == CONTROL_EVENT_WANTS_KEYS)
        console_want_keys(session->console);
    else if (event->kind == CONTROL_EVENT_STOPPED && console_suspend(session->console))
        send_signal(session, SIGCONT);
}

static void on_end(const union control_reply *reply, const struct error *err, void *context)
{
    struct exec_session *session = context;

    session->outcome = result_from(reply != NULL);
    if (reply)
        session->status = (int)reply->exit.status;
    else
        *session->err = *err;
    if (reply && reply->exit.was_killed)
        interrupt_note_death();
    event_base_loopbreak(session->loop);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    const struct exec_session *session = context;

    (void)what;
    if (number == SIGTSTP)
        console_expect_stop(session->console);
    if (number == SIGCONT)
        console_resume(session->console);
    if (number == SIGWINCH)
        send_size(session);
    else
        send_signal(session, number);
}

/* The value of each secret's variable in this process, or "". */
static const char **values_of(const char *const *secrets, struct arena *arena)
{
    const char **values = NULL;

    TEXTS_FOREACH (secret, secrets) {
        const char *value = getenv(arena_printf(arena, "%.*s", (int)strcspn(secret, "@"), secret));

        texts_add(arena, &values, value ? value : "");
    }
    return values;
}

static struct result start_command(struct exec_session *session, const char *id,
                                   const struct control_exec *command,
                                   const struct console_streams *streams, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_request request = {
        .kind = command->env || command->workdir || command->user ? CONTROL_EXEC_AS : CONTROL_EXEC,
        .streams.count = CONTROL_STREAM_COUNT,
        .exec = *command,
    };
    struct control_watch_setup setup = {
        .loop = session->loop, .on_event = on_event, .on_end = on_end, .context = session};
    struct control_call *call;

    request.exec.values = values_of(command->secrets, &arena);
    request.exec.merges_errors = streams->layout.merges_errors;
    request.exec.size = as_terminal_size(streams->layout.size);
    request.exec.has_job_control = true;
    for (size_t i = 0; i < CONTROL_STREAM_COUNT; i++) {
        request.streams.fds[i] = streams->fds[i];
        request.exec.is_terminal[i] = streams->layout.is_terminal[i];
    }
    TRY(arena.failed ? error_no_memory(err) : sandbox_call_open(id, &request, &call, err));
    return control_watch_new(call, &setup, &session->watch, err);
}

static struct result run(const char *id, const struct control_exec *command, int *status,
                         struct error *err)
{
    CLEANUP(session_close) struct exec_session session = {.loop = event_base_new(), .err = err};
    struct console_streams streams;

    if (!session.loop)
        return error_no_memory(err);
    TRY(console_open(session.loop, CONSOLE_OF_GUEST, NULL, &session.console, &streams, err));
    TRY(start_command(&session, id, command, &streams, err));
    console_close_sandbox_ends(session.console);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++) {
        session.signals[i] = evsignal_new(session.loop, passed_signals[i], on_signal, &session);
        if (!session.signals[i] || event_add(session.signals[i], NULL) < 0)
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
    const char **env = NULL;
    struct sandbox_overrides given = {0};
    struct option_spec options[1 + DOCKER_OPTIONS_MAX] = {
        {.name = "secret",
         .value = "NAME[@HOST]",
         .help = "a placeholder for this command alone; may be repeated",
         .list = &secrets}};
    const struct usage usage = {
        .synopsis = "exec [--secret NAME] ID [[--] COMMAND...]",
        .about = "Runs COMMAND, or a shell, in a running microVM: by default as its user and "
                 "in its\nfolder. Exits with the command's status.",
        .example = "keyweir exec web ls -l\n"
                   "keyweir exec -u root -w /app -e CI=1 web npm test",
        .options = options,
        .option_count = 1 + docker_options_list(DOCKER_OPTIONS_EXEC, &given, options + 1),
        .words_min = 1,
        .words_max = 1,
        .takes_command = true,
        .needs_no_dashes = true,
        .advice = docker_options_advice(DOCKER_OPTIONS_EXEC),
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;
    int status = EXIT_KEYWEIR_FAILED;

    prepare_streams();
    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(docker_options_finish(&given, &arguments.arena, &err)) ||
        result_failed(env_options_resolve(given.env, &arguments.arena, &env, &err)))
        return error_report(&err);

    const struct control_exec command = {
        .argv = arguments.command[0] ? (const char **)arguments.command : shell,
        .secrets = secrets,
        .env = env,
        .workdir = given.workdir,
        .user = given.user,
    };

    return result_failed(run(arguments.words[0], &command, &status, &err)) ? error_report(&err)
                                                                           : status;
}
