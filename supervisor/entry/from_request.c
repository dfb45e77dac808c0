/* Runs the detached sandbox that a CONTROL_LAUNCH request asks for, and answers that request. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/text.h"
#include "control/launch.h"
#include "supervisor/entry/entry.h"

/* The program that waits for the start. Both descriptors are -1 once it has been answered. */
struct launch_client {
    int socket;
    int printed; /* what the supervisor, its helpers and the command wrote to standard error */
    bool has_failure;
    struct error failure;
};

static void client_close(struct launch_client *client)
{
    fd_close(&client->socket);
    fd_close(&client->printed);
}

static void on_started(void *context)
{
    struct launch_client *client = context;

    if (client->socket >= 0)
        control_launch_answer(client->socket, NULL);
    client_close(client);
}

static void on_failed(const struct error *failure, void *context)
{
    struct launch_client *client = context;

    client->has_failure = true;
    client->failure = *failure;
}

/* Adds as much of the end of `printed` as fits in an error. */
static void add_last_lines(int printed, struct buffer *out)
{
    char bytes[sizeof((struct error *)NULL)->text - 1];
    off_t size = lseek(printed, 0, SEEK_END);
    off_t start = size > (off_t)sizeof bytes ? size - (off_t)sizeof bytes : 0;
    ssize_t len = pread(printed, bytes, sizeof bytes, start);

    replace_all(out, span_trim(span_bytes(bytes, len > 0 ? (size_t)len : 0)), SPAN("keyweir: "),
                SPAN(""));
    if (span_ends_with(buffer_span(out), SPAN("\n")))
        out->len--;
}

/* The run has ended before the sandbox started. The code is the failure's own. The text is all that
 * was printed, which ends in the failure, because often only a helper or the guest knew the cause.
 */
static void answer_failed_start(const struct launch_client *client, int status)
{
    CLEANUP(buffer_free) struct buffer printed = {0};
    bool is_bad_command =
        status == EXIT_USAGE || status == EXIT_NOT_FOUND || status == EXIT_CANNOT_EXECUTE;
    struct error failure = client->failure;

    if (!client->has_failure)
        error_with_code(&failure, is_bad_command ? ERROR_USAGE : ERROR_FAILED,
                        "the sandbox ended with the status %d before its command started", status);
    add_last_lines(client->printed, &printed);
    if (printed.len && !failure.located)
        error_with_code(&failure, failure.code, "%s", buffer_text(&printed));
    control_launch_answer(client->socket, &failure);
}

static struct result fill_launch(const struct control_launch *request, struct arena *arena,
                                 struct launch *launch, struct error *err)
{
    static char *no_command[] = {NULL};
    const struct control_launch_attachment *attachment = request->attachment;

    *launch = (struct launch){
        .mode = attachment ? &mode_attach : &mode_run,
        .request = {.file = request->file, .disk = request->disk, .tenant = request->tenant},
        .config = request->config,
        .id = request->id,
        .labels = (const char **)request->labels,
        .command = no_command,
        .detach = true,
    };
    if (!request->id || !request->file)
        return error_usage(err, "the request lacks the sandbox's ID or its Sandboxfile");
    if (!attachment)
        return launch_set_engine(launch, request->engine, err);
    return launch_set_attachment(launch,
                                 (struct attachment_request){.netns = attachment->netns,
                                                             .tap = attachment->tap,
                                                             .owner = attachment->owner,
                                                             .address = attachment->address},
                                 arena, err);
}

/* Returns in a new process, which is not the client's child and so does not die with it. The
 * client's socket is then no longer standard input, so no helper inherits it. */
static struct result leave_client(struct launch_client *client, struct error *err)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    client->socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    client->printed = memfd_create("printed", MFD_CLOEXEC);

    pid_t supervisor = nothing < 0 || client->socket < 0 || client->printed < 0 ? -1 : fork();

    if (supervisor < 0)
        return error_errno(err, "cannot start the sandbox's supervisor");
    if (supervisor > 0)
        _exit(EXIT_SUCCESS);
    dup2(nothing, STDIN_FILENO);
    dup2(client->printed, STDERR_FILENO);
    return RESULT_OK;
}

int launch_from_request(void)
{
    CLEANUP(client_close) struct launch_client client = {.socket = -1, .printed = -1};
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_launch request;
    struct launch launch;
    struct error err;

    if (result_failed(control_launch_receive(STDIN_FILENO, &arena, &request, &err)) ||
        result_failed(fill_launch(&request, &arena, &launch, &err)) ||
        result_failed(leave_client(&client, &err))) {
        control_launch_answer(STDIN_FILENO, &err);
        return error_report(&err);
    }
    launch.start_hooks =
        &(struct start_hooks){.on_started = on_started, .on_failed = on_failed, .context = &client};

    int status = launch_sandbox(&launch);

    if (status == EXIT_SUCCESS)
        on_started(&client); /* the command may have ended before it was seen to start */
    else if (client.socket >= 0)
        answer_failed_start(&client, status);
    return status;
}
