#include "supervisor/modes/run/step_output.h"

#include <errno.h>
#include <stdio.h>

#include "base/streams.h"
#include "base/text.h"

#define INDENT "  | "

enum {
    LINE_SIZE_MAX = 4096,
    SHOWN_SIZE_MAX = 8 << 20,
    /* They must fit in an error, beside the step's command. */
    LAST_LINES_SIZE_MAX = 560,
    LAST_LINE_SIZE_MAX = 240,
    LAST_READS_MAX = 256,
};

static void keep_line(struct buffer *last_lines, struct span line)
{
    struct span start = span_first(line, LAST_LINE_SIZE_MAX);

    /* Not within a character of UTF-8. */
    while (start.len && start.len < line.len && (line.data[start.len] & 0xc0) == 0x80)
        start.len--;
    buffer_printf(last_lines, "\n" INDENT "%.*s%s", SPAN_FORMAT(start),
                  start.len < line.len ? "..." : "");
    while (last_lines->len > LAST_LINES_SIZE_MAX) {
        const char *second = span_find(span_after(buffer_span(last_lines), 1), SPAN("\n"));

        buffer_drop_front(last_lines,
                          second ? (size_t)(second - last_lines->data) : last_lines->len);
    }
}

static void end_line(struct step_output *output)
{
    CLEANUP(buffer_free) struct buffer safe = {0};

    text_for_terminal(&safe, buffer_span(&output->line));
    output->line.len = 0;
    if (safe.len == 0)
        return;
    keep_line(&output->last_lines, buffer_span(&safe));
    output->has_unshown_lines = output->shown > SHOWN_SIZE_MAX;
    if (output->has_unshown_lines)
        return;
    fprintf(stderr, INDENT "%s\n", buffer_text(&safe));
    output->shown += safe.len + sizeof INDENT;
    if (output->shown > SHOWN_SIZE_MAX)
        notice("the steps have printed %d MiB, and no more is shown", SHOWN_SIZE_MAX >> 20);
}

static void add_byte(struct step_output *output, char byte)
{
    if (byte != '\n' && byte != '\r') {
        if (output->is_line_redrawn)
            output->line.len = 0;
        buffer_add(&output->line, byte == '\t' ? SPAN("    ") : span_bytes(&byte, 1));
    }
    output->is_line_redrawn = byte == '\r';
    if (byte == '\n' || output->line.len >= LINE_SIZE_MAX)
        end_line(output);
}

/* Returns whether there may be more to read at once. */
static bool read_some(struct step_output *output)
{
    char bytes[16 << 10];
    ssize_t len = read(output->pipe, bytes, sizeof bytes);

    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        event_del(output->readable);
    for (ssize_t i = 0; i < len; i++)
        add_byte(output, bytes[i]);
    return len > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *output)
{
    (void)fd, (void)what;
    read_some(output);
}

struct result step_output_begin(struct step_output *output, struct event_base *loop, int *writer,
                                struct error *err)
{
    output->last_lines.len = 0;
    TRY(pipe_open(&output->pipe, writer, err));
    output->readable = event_new(loop, output->pipe, EV_READ | EV_PERSIST, on_readable, output);
    return output->readable && event_add(output->readable, NULL) == 0 ? RESULT_OK
                                                                      : error_no_memory(err);
}

void step_output_end(struct step_output *output)
{
    for (int i = 0; output->readable && i < LAST_READS_MAX && read_some(output); i++)
        continue;
    end_line(output);
    if (output->readable)
        event_free(MOVE(output->readable));
    fd_close(&output->pipe);
}

void step_output_free(struct step_output *output)
{
    step_output_end(output);
    buffer_free(&output->line);
    buffer_free(&output->last_lines);
}
