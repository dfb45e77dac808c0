/* `keyweir cp`: this process reads and writes the host's files, with the user's own rights. */
#include <fcntl.h>
#include <libgen.h>

#include "base/options.h"
#include "base/streams.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "control/copy.h"
#include "vm-launcher/copy/transfer.h"

struct cp_transfer {
    const char *id;
    bool is_inward;
    bool uses_standard_stream; /* the host's side is standard input or output */
    const char *guest_path;
    const char *host_path;
    const char *name; /* of what is copied */
    const char *const *guest_writable_folders;
    struct control_call *call;
    struct control_copy_pipes pipes;
};

static void transfer_close(struct cp_transfer *transfer)
{
    control_call_close(transfer->call);
    control_copy_pipes_close(&transfer->pipes);
}

/* Returns the path after "ID:", or NULL if `text` is a path on the host. */
static const char *guest_path_in(const char *text)
{
    size_t len = strcspn(text, ":/");

    return len && text[len] == ':' && text[0] != '.' ? text + len + 1 : NULL;
}

static struct result parse(const char *source, const char *destination, struct arena *arena,
                           struct cp_transfer *transfer, struct error *err)
{
    if (!guest_path_in(source) == !guest_path_in(destination))
        return error_usage(err, "write one side as ID:/path, and the other as a path of this host");
    transfer->is_inward = guest_path_in(destination);

    const char *remote = transfer->is_inward ? destination : source;

    transfer->id = arena_printf(arena, "%.*s", (int)strcspn(remote, ":"), remote);
    transfer->guest_path = *guest_path_in(remote) ? guest_path_in(remote) : ".";
    transfer->host_path = transfer->is_inward ? source : destination;

    char *copy = arena_string(arena, span_of(transfer->is_inward ? source : transfer->guest_path));

    transfer->name = copy ? basename(copy) : ".";
    if (strcmp(transfer->name, "/") == 0 || strcmp(transfer->name, "..") == 0)
        transfer->name = ".";
    if ((transfer->uses_standard_stream = strcmp(transfer->host_path, "-") == 0))
        transfer->name = "";
    else if (transfer->is_inward && access(source, R_OK) < 0) {
        error_errno(err, "cannot copy %s", source);
        return error_usage(err, "%s", err->text);
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

static void close_streams(struct control_request *request)
{
    descriptors_close(&request->streams);
}

static struct result ask_for_copy(struct cp_transfer *transfer, struct arena *arena,
                                  struct error *err)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *recorded = transfer->host_path[0] == '/' || transfer->uses_standard_stream || !here
                               ? transfer->host_path
                               : arena_printf(arena, "%s/%s", here, transfer->host_path);
    CLEANUP(close_streams)
    struct control_request request = {.kind = CONTROL_COPY,
                                      .copy = {.is_inward = transfer->is_inward,
                                               .guest_path = transfer->guest_path,
                                               .name = transfer->name,
                                               .host_path = recorded}};

    TRY(control_copy_open_streams(&request, &transfer->pipes, err));
    return sandbox_call_open(transfer->id, &request, &transfer->call, err);
}

static struct result move_files(struct cp_transfer *transfer, uint64_t capacity, struct error *err)
{
    const struct copy_transfer_setup setup = {
        .is_inward = transfer->is_inward,
        .stream = fd_move(&transfer->pipes.data),
        .capacity = capacity,
        .host_path = transfer->uses_standard_stream ? NULL : transfer->host_path,
        .name = transfer->name,
        .guest_writable_folders = transfer->guest_writable_folders,
        .content = transfer->is_inward ? STDIN_FILENO : STDOUT_FILENO};
    struct copy_totals totals;
    struct result moved = copy_transfer_run(&setup, &totals, err);
    const struct control_copy_totals sent = {
        .sha256 = totals.sha256, .bytes = totals.bytes, .files = totals.files};

    TRY(control_copy_send_totals(transfer->call, sent, result_failed(moved) ? err : NULL, err));
    return moved;
}

/* Reads the pipe to its end, so that a guest that prints a lot is not blocked. */
static void print_guest_messages(int pipe)
{
    CLEANUP(buffer_free) struct buffer quoted = {0};
    char bytes[CONTROL_COPY_MESSAGES_MAX];

    fcntl(pipe, F_SETFL, 0);

    ssize_t len = read(pipe, bytes, sizeof bytes);

    control_copy_quote_messages(&quoted, span_bytes(bytes, len > 0 ? (size_t)len : 0));
    for (struct span rest = buffer_span(&quoted); rest.len;) {
        struct span line = span_split(&rest, '\n');

        notice("%.*s", SPAN_FORMAT(line));
    }
    while (len > 0)
        len = read(pipe, bytes, sizeof bytes);
}

static struct result copy(const char *source, const char *destination, struct arena *arena,
                          struct error *err)
{
    CLEANUP(transfer_close)
    struct cp_transfer transfer = {.pipes = {.data = -1, .messages = -1}};
    struct control_message first;
    union control_reply reply;
    struct error later;

    TRY(parse(source, destination, arena, &transfer, err));
    TRY(ask_for_copy(&transfer, arena, err));
    TRY(control_call_wait(transfer.call, arena, &first, err));
    if (first.kind != CONTROL_MESSAGE_EVENT || first.event.kind != CONTROL_EVENT_COPY_LIMITS)
        return error_set(err, "the sandbox did not state the limits of the copy");
    transfer.guest_writable_folders = first.event.copy_limits.writable;

    struct result moved = move_files(&transfer, first.event.copy_limits.capacity, err);

    print_guest_messages(transfer.pipes.messages);
    TRY(control_call_finish(transfer.call, arena, &reply, result_failed(moved) ? &later : err));
    TRY(moved);
    return reply.exit.status ? error_set(err, "the copy failed") : RESULT_OK;
}

int command_cp(int argc, char **argv)
{
    bool unused = false;
    const struct option_spec options[] = {
        {.name = "recursive",
         .letter = 'r',
         .help = "changes nothing: a folder is always copied whole",
         .flag = &unused},
    };
    const struct usage usage = {
        .synopsis = "cp SOURCE ID:/PATH | cp ID:/PATH DESTINATION",
        .about =
            "Copies a file or a folder into or out of a running microVM, as 'cp -r' does.\nA "
            "SOURCE "
            "that ends in /. stands for what is in the folder, and - for standard input or output.",
        .example = "keyweir cp ./data web:/app\n"
                   "keyweir cp web:/app/report.txt .",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 2,
        .words_max = 2,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    prepare_streams();
    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(copy(arguments.words[0], arguments.words[1], &arguments.arena, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
