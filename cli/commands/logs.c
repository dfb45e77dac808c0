/* `keyweir logs`: prints the file that holds a detached sandbox's output. */
#include <errno.h>
#include <fcntl.h>

#include "audit/store.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "console/output_cap.h"
#include "control/directory.h"

enum {
    POLL_EVERY_US = 50 * 1000,
    /* More than the file ever holds, so only a sandbox that prints faster than we read gets here.
     */
    TAIL_SEARCH_MAX = 32 << 20,
};

struct output_reader {
    const char *id;
    int fd;
    uint64_t position;
};

static struct result open_output(const char *id, int *fd, struct error *err)
{
    struct path folder;
    struct path path;

    TRY(sandbox_id_check(id, err));
    TRY(folder_path(FOLDER_STATE, LOGS_FOLDER, &folder, err));
    TRY(path_format(&path, err, "%s/%s" OUTPUT_ENDING, folder.text, id));
    if ((*fd = open(path.text, O_RDONLY | O_CLOEXEC)) >= 0)
        return RESULT_OK;
    if (errno != ENOENT)
        return error_errno(err, "cannot read %s", path.text);
    if (sandbox_has_log(id) || control_is_running((struct control_address){.id = id}))
        return error_usage(
            err,
            "'%s' was started in the foreground, so its output went to its caller and is not kept; "
            "'run -d' keeps it, and 'keyweir audit show %s' shows what the sandbox did",
            id, id);
    return error_with_code(err, ERROR_NOT_FOUND,
                           "no sandbox has had the ID '%s'; 'keyweir ls' lists the running ones, "
                           "and 'keyweir audit ls' all",
                           id);
}

/* Adds nothing at the end of the file. */
static struct result read_piece(struct output_reader *reader, struct buffer *out, struct error *err)
{
    while (result_failed(output_cap_read(reader->fd, &reader->position, out))) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, "cannot read the output of '%s'", reader->id);
        usleep(POLL_EVERY_US);
    }
    return RESULT_OK;
}

static struct result print(struct span bytes, struct error *err)
{
    return result_failed(fd_write_all(STDOUT_FILENO, bytes))
               ? error_errno(err, "cannot write to standard output")
               : RESULT_OK;
}

static struct span last_lines(struct span text, uint64_t count)
{
    size_t start = text.len;

    for (; count && start; count--) {
        const char *newline = memrchr(text.data, '\n', start - 1);

        start = newline ? (size_t)(newline - text.data) + 1 : 0;
    }
    return span_after(text, start);
}

static struct result print_tail(struct output_reader *reader, uint64_t count, struct error *err)
{
    CLEANUP(buffer_free) struct buffer all = {0};
    size_t before;

    do {
        before = all.len;
        TRY(read_piece(reader, &all, err));
    } while (all.len > before && all.len < TAIL_SEARCH_MAX);
    return print(last_lines(buffer_span(&all), count), err);
}

static struct result print_rest(struct output_reader *reader, struct error *err)
{
    CLEANUP(buffer_free) struct buffer piece = {0};

    do {
        piece.len = 0;
        TRY(read_piece(reader, &piece, err));
        TRY(print(buffer_span(&piece), err));
    } while (piece.len);
    return RESULT_OK;
}

static struct result print_output(const char *id, const char *tail, bool follows, struct error *err)
{
    AUTO_CLOSE int fd = -1;
    bool wants_all = !tail || strcmp(tail, "all") == 0;
    uint64_t count = 0;

    if (!wants_all && !span_to_number(span_of(tail), UINT32_MAX, &count))
        return error_usage(err, "--tail takes a number of lines, or 'all'");
    TRY(open_output(id, &fd, err));

    struct output_reader reader = {.id = id, .fd = fd};

    TRY(wants_all ? print_rest(&reader, err) : print_tail(&reader, count, err));
    while (follows) {
        usleep(POLL_EVERY_US);
        /* Asked before the read, or the sandbox could print its last bytes and end in between. */
        follows = control_is_running((struct control_address){.id = id});
        TRY(print_rest(&reader, err));
    }
    return RESULT_OK;
}

int command_logs(int argc, char **argv)
{
    static const struct option_advice advice[] = {
        {.options = "-t --timestamps --since --until",
         .text = "output is kept without times; 'keyweir audit show ID' has them for what the "
                 "sandbox did"},
        {0},
    };
    const char *tail = NULL;
    bool follows = false;
    const struct option_spec options[] = {
        {.name = "follow", .letter = 'f', .help = "go on until the sandbox ends", .flag = &follows},
        {.name = "tail",
         .letter = 'n',
         .value = "COUNT",
         .help = "start with the last COUNT lines",
         .text = &tail},
    };
    const struct usage usage = {
        .synopsis = "logs [-f] ID",
        .about = "Prints what a detached sandbox has printed, with keyweir's messages about it. "
                 "The sandbox\n"
                 "may be running or have ended. 'keyweir audit show' shows what it did.",
        .example = "keyweir logs -f web",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = 1,
        .advice = advice,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(sandbox_id_complete(&arguments.words[0], &arguments.arena, &err)) ||
        result_failed(print_output(arguments.words[0], tail, follows, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
