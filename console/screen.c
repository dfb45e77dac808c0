/* The states are those of ECMA-48, section 5.4, and the modes those of xterm's control sequences.
 */
#include "console/screen.h"

enum {
    BELL = 0x07,
    CANCEL = 0x18,
    SUBSTITUTE = 0x1a,
    ESCAPE = 0x1b,
    PARAMETER_MAX = 9999,
    /* A program that has moved the cursor up will probably do so again, as a progress display does.
     * It counts as finished sooner if its output has since gone past those lines. */
    REDRAW_PASSED_MS = 2 * 1000,
    REDRAW_MS = 30 * 1000,
    /* A program that gives the screen back may yet clear it, as Codex does. */
    CLEAN_UP_MS = 500,
};

enum screen_mode {
    MODE_ALTERNATE = 1 << 0,
    MODE_CURSOR = 1 << 1,
    MODE_BRACKETED_PASTE = 1 << 2,
};

static unsigned mode_numbered(unsigned number)
{
    if (number == 47 || number == 1047 || number == 1049)
        return MODE_ALTERNATE;
    return number == 25 ? MODE_CURSOR : number == 2004 ? MODE_BRACKETED_PASTE : 0;
}

static void set_modes(struct screen *screen, bool is_set, uint64_t now_ms)
{
    unsigned modes = screen->named_modes | mode_numbered(screen->parameter);

    if ((modes & MODE_CURSOR && screen->is_cursor_hidden) ||
        (modes & MODE_ALTERNATE && screen->is_alternate))
        screen->cleans_up_until_ms = now_ms + CLEAN_UP_MS;
    if (modes & MODE_CURSOR)
        screen->is_cursor_hidden = !is_set;
    /* A shell turns it off just before it runs a command. */
    if (modes & MODE_BRACKETED_PASTE)
        screen->has_left_line_editor =
            !is_set && !screen->is_cursor_hidden && !screen->is_alternate;
    if (!(modes & MODE_ALTERNATE) || screen->is_alternate == is_set)
        return;
    screen->is_alternate = is_set;
    if (is_set) {
        screen->was_line_used = screen->is_line_used;
    } else {
        screen->is_line_used = screen->is_past_first_column = screen->was_line_used;
        screen->moved_up_ms = 0;
    }
}

static void move_up(struct screen *screen, unsigned lines, uint64_t now_ms)
{
    screen->moved_up_ms = now_ms;
    screen->lines_to_redraw = lines + 1;
}

static void end_control_sequence(struct screen *screen, uint8_t final, uint64_t now_ms)
{
    unsigned count = screen->parameter ? screen->parameter : 1;

    if (screen->prefix == '?' && (final == 'h' || final == 'l'))
        set_modes(screen, final == 'h', now_ms);
    if (screen->prefix)
        return;
    if (final == 'A' || final == 'F')
        move_up(screen, count, now_ms);
    else if (final == 'H' || final == 'f' || final == 'd' || final == 'u')
        move_up(screen, 0, now_ms);
    if (final == 'G' || final == 'H' || final == 'f')
        screen->is_past_first_column = count > 1;
    else if ((final == 'K' || final == 'J') && !screen->is_past_first_column &&
             screen->parameter != 1)
        screen->is_line_used = false;
}

static void take_in_control_sequence(struct screen *screen, uint8_t byte, uint64_t now_ms)
{
    if (byte >= '0' && byte <= '9') {
        unsigned number = screen->parameter * 10 + (byte - '0');

        screen->parameter = number < PARAMETER_MAX ? number : PARAMETER_MAX;
    } else if (byte == ';') {
        screen->named_modes |= mode_numbered(screen->parameter);
        screen->parameter = 0;
    } else if (byte >= '<' && byte <= '?') {
        screen->prefix = (char)byte;
    } else if (byte >= '@') {
        screen->sequence = SEQUENCE_NONE;
        end_control_sequence(screen, byte, now_ms);
    }
}

static void take_after_escape(struct screen *screen, uint8_t byte, uint64_t now_ms)
{
    screen->sequence = SEQUENCE_NONE;
    if (byte == '[') {
        screen->sequence = SEQUENCE_CONTROL;
        screen->parameter = screen->named_modes = 0;
        screen->prefix = '\0';
    } else if (strchr("]PX^_k", byte)) {
        screen->sequence = SEQUENCE_STRING;
    } else if (byte < '0') {
        screen->sequence = SEQUENCE_INTERMEDIATE;
    } else if (byte == 'M' || byte == '8') {
        move_up(screen, 1, now_ms);
    } else if (byte == 'c') { /* a full reset */
        *screen = (struct screen){0};
    }
}

static void take_printed(struct screen *screen, uint8_t byte)
{
    if ((byte & 0xc0) == 0x80)
        screen->character_bytes_left -= screen->character_bytes_left != 0;
    else
        screen->character_bytes_left = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : byte >= 0xc0 ? 1 : 0;
    screen->is_line_used = screen->is_past_first_column = true;
    screen->has_left_line_editor = false;
}

static void take_control_character(struct screen *screen, uint8_t byte)
{
    screen->character_bytes_left = 0;
    if (byte == ESCAPE) {
        screen->sequence = SEQUENCE_ESCAPE;
    } else if (byte == CANCEL || byte == SUBSTITUTE ||
               (byte == BELL && screen->sequence == SEQUENCE_STRING)) {
        screen->sequence = SEQUENCE_NONE;
    } else if (screen->sequence == SEQUENCE_STRING) {
        return;
    } else if (byte == '\n') {
        screen->is_line_used = screen->is_past_first_column = false;
        screen->lines_to_redraw -= screen->lines_to_redraw != 0;
    } else if (byte == '\r') {
        screen->is_past_first_column = false;
    }
}

void screen_feed(struct screen *screen, struct span bytes, uint64_t now_ms)
{
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];

        if (byte < ' ')
            take_control_character(screen, byte);
        else if (screen->sequence == SEQUENCE_NONE)
            take_printed(screen, byte);
        else if (screen->sequence == SEQUENCE_ESCAPE)
            take_after_escape(screen, byte, now_ms);
        else if (screen->sequence == SEQUENCE_CONTROL)
            take_in_control_sequence(screen, byte, now_ms);
        else if (screen->sequence == SEQUENCE_INTERMEDIATE && byte >= '0')
            screen->sequence = SEQUENCE_NONE;
    }
}

bool screen_takes_sequence(const struct screen *screen)
{
    return screen->sequence == SEQUENCE_NONE && screen->character_bytes_left == 0;
}

bool screen_is_at_line_start(const struct screen *screen)
{
    return screen_takes_sequence(screen) && !screen->is_line_used && !screen->is_past_first_column;
}

bool screen_takes_line(const struct screen *screen, bool is_raw, uint64_t now_ms)
{
    bool is_redrawing =
        screen->moved_up_ms &&
        now_ms - screen->moved_up_ms < (screen->lines_to_redraw ? REDRAW_MS : REDRAW_PASSED_MS);

    return screen_is_at_line_start(screen) && !screen->is_alternate && !screen->is_cursor_hidden &&
           now_ms >= screen->cleans_up_until_ms &&
           (screen->has_left_line_editor || (!is_raw && !is_redrawing));
}
