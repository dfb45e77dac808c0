/* Parses the pkt-lines at the start of a git push, and writes the report that refuses a push. */
#include "tls-mitm/filters/git_commands.h"

#include "base/cursor.h"
#include "base/percent.h"

enum {
    LENGTH_SIZE = 4,
    SHA1_ID_LEN = 40,
    SHA256_ID_LEN = 64,
    REF_LEN_MAX = 1024,
    SIDEBAND_DATA_MAX = 995, /* the payload size of git's smaller sideband */
};

static bool is_object_id(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i] || !strchr("0123456789abcdefABCDEF", text.data[i]))
            return false;
    return text.len == SHA1_ID_LEN || text.len == SHA256_ID_LEN;
}

static bool is_ref(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.data[i] <= ' ' || text.data[i] == 0x7f)
            return false;
    return text.len <= REF_LEN_MAX && span_starts_with(text, SPAN("refs/"));
}

/* A signed push has its commands inside a certificate, so it counts as malformed. */
static bool read_line(struct git_commands *commands, struct span line, struct arena *arena)
{
    line.len -= span_ends_with(line, SPAN("\n"));

    struct span command = span_split(&line, '\0');
    struct span first = span_split(&command, ' ');

    while (line.len) {
        struct span capability = span_split(&line, ' ');

        commands->wants_report |= span_starts_with(capability, SPAN("report-status"));
        commands->wants_sideband |= span_starts_with(capability, SPAN("side-band"));
    }
    if (span_is(first, "shallow"))
        return is_object_id(command);
    if (!is_object_id(first) || !is_object_id(span_split(&command, ' ')) || !is_ref(command))
        return false;
    texts_add(arena, &commands->refs, arena_string(arena, command));
    return !arena->failed;
}

/* Parses four hexadecimal digits. Returns -1 if they are invalid. */
static int read_length(struct span digits)
{
    int high = percent_byte(span_bytes((char[]){'%', digits.data[0], digits.data[1]}, 3));
    int low = percent_byte(span_bytes((char[]){'%', digits.data[2], digits.data[3]}, 3));

    return high < 0 || low < 0 ? -1 : high * 256 + low;
}

enum commands_status git_commands_read(struct git_commands *commands, struct span body,
                                       struct arena *arena)
{
    for (;;) {
        struct cursor in = cursor_over(span_after(body, commands->read));
        struct span digits = cursor_take(&in, LENGTH_SIZE);

        if (in.failed)
            return COMMANDS_INCOMPLETE;

        int len = read_length(digits);

        if (len <= LENGTH_SIZE)
            return len == 0 ? COMMANDS_WHOLE : COMMANDS_MALFORMED;

        struct span line = cursor_take(&in, (size_t)len - LENGTH_SIZE);

        if (in.failed)
            return COMMANDS_INCOMPLETE;
        if (!read_line(commands, line, arena))
            return COMMANDS_MALFORMED;
        commands->read += (size_t)len;
    }
}

void git_commands_refuse(const struct git_commands *commands, const char *const *reasons,
                         struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer report = {0};

    buffer_add(&report, SPAN("000eunpack ok\n"));
    for (size_t i = 0; commands->refs[i]; i++)
        buffer_printf(&report, "%04zxng %s %s\n",
                      strlen("0000ng  \n") + strlen(commands->refs[i]) + strlen(reasons[i]),
                      commands->refs[i], reasons[i]);
    buffer_add(&report, SPAN("0000"));
    if (!commands->wants_sideband) {
        buffer_add(out, buffer_span(&report));
        return;
    }
    for (struct span rest = buffer_span(&report); rest.len;
         rest = span_after(rest, SIDEBAND_DATA_MAX)) {
        struct span part = span_first(rest, SIDEBAND_DATA_MAX);

        buffer_printf(out, "%04zx\1", part.len + LENGTH_SIZE + 1);
        buffer_add(out, part);
    }
    buffer_add(out, SPAN("0000"));
}
