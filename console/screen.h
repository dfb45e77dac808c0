/* Follows a command's output just far enough to know where a line of keyweir's would disturb
 * nothing. The output is hostile, so this keeps a few flags and numbers, and none of its bytes. For
 * this folder alone. */
#pragma once

#include "base/span.h"

enum screen_sequence {
    SEQUENCE_NONE,
    SEQUENCE_ESCAPE,
    SEQUENCE_INTERMEDIATE, /* as in ESC ( B */
    SEQUENCE_CONTROL,      /* after ESC [ */
    SEQUENCE_STRING,       /* such as a title, after ESC ] */
};

/* A zeroed screen is at the start of an empty line. */
struct screen {
    enum screen_sequence sequence;
    unsigned character_bytes_left; /* of UTF-8 */
    unsigned parameter;            /* the one that is being read */
    unsigned named_modes;          /* among the parameters so far */
    char prefix;                   /* of the parameters, such as '?' */

    bool is_line_used;
    bool is_past_first_column;
    bool is_alternate;
    bool was_line_used; /* before the alternate screen */
    bool is_cursor_hidden;
    bool has_left_line_editor;   /* and has printed nothing since */
    uint64_t cleans_up_until_ms; /* after it has shown the cursor, or left the alternate screen */
    uint64_t moved_up_ms;        /* when the cursor last went back to an earlier line, or 0 */
    unsigned lines_to_redraw;    /* how many line feeds take it past all that it went back over */
};

void screen_feed(struct screen *screen, struct span bytes, uint64_t now_ms);

/* The output is within neither an escape sequence nor a character. */
bool screen_takes_sequence(const struct screen *screen);
bool screen_is_at_line_start(const struct screen *screen);
/* A line may be put in here. `is_raw` is the mode of the command's own terminal. */
bool screen_takes_line(const struct screen *screen, bool is_raw, uint64_t now_ms);
