/* The parts of a copy that its clients share. */
#include "control/copy.h"

#include <fcntl.h>

#include "base/streams.h"
#include "base/text.h"

#define PROGRAM_PREFIX "keyweir: "

struct result control_copy_open_streams(struct control_request *request,
                                        struct control_copy_pipes *pipes, struct error *err)
{
    bool is_inward = request->copy.is_inward;
    int *theirs = request->streams.fds;
    int *unused = &theirs[is_inward ? STDOUT_FILENO : STDIN_FILENO];

    *pipes = (struct control_copy_pipes){.data = -1, .messages = -1};
    request->streams = (struct descriptors){.fds = {-1, -1, -1}, .count = CONTROL_STREAM_COUNT};
    if ((*unused = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open /dev/null");
    TRY(is_inward ? pipe_open(&theirs[STDIN_FILENO], &pipes->data, err)
                  : pipe_open(&pipes->data, &theirs[STDOUT_FILENO], err));
    return pipe_open(&pipes->messages, &theirs[STDERR_FILENO], err);
}

void control_copy_pipes_close(struct control_copy_pipes *pipes)
{
    fd_close(&pipes->data);
    fd_close(&pipes->messages);
}

struct result control_copy_send_totals(struct control_call *call, struct control_copy_totals totals,
                                       const struct error *failure, struct error *err)
{
    CLEANUP(buffer_free) struct buffer escaped = {0};
    struct control_input input = {.kind = CONTROL_INPUT_COPY_TOTALS, .copy_totals = totals};

    if (failure) {
        text_as_ascii(&escaped, span_of(failure->text));
        input.copy_totals.failure = buffer_text(&escaped);
    }
    if (result_failed(control_call_send(call, &input)))
        return error_with_code(err, ERROR_SANDBOX_ENDED, "the sandbox ended during the copy");
    return RESULT_OK;
}

void control_copy_quote_messages(struct buffer *out, struct span messages)
{
    while (messages.len) {
        struct span line = span_split(&messages, '\n');

        if (span_starts_with(line, SPAN(PROGRAM_PREFIX)))
            line = span_after(line, strlen(PROGRAM_PREFIX));
        buffer_add(out, SPAN("in the guest: "));
        text_as_ascii(out, line);
        buffer_add(out, SPAN("\n"));
    }
}
