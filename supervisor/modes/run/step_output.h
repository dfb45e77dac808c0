/* Shows what the steps of a setup print, as indented plain text on standard error. */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"
#include "base/error.h"

/* Set `pipe` to -1, and zero the rest. */
struct step_output {
    int pipe;
    struct event *readable;
    struct buffer line;       /* that has not ended yet */
    struct buffer last_lines; /* of the current step, as they were shown */
    size_t shown;             /* bytes, of all steps */
    bool has_unshown_lines;
    bool is_line_redrawn; /* after a carriage return, more text replaces the line */
};

/* `writer` is for the step's output and errors, and for the caller to close. */
MUST_USE struct result step_output_begin(struct step_output *output, struct event_base *loop,
                                         int *writer, struct error *err);
/* Shows what is left. Call it once the step has ended. */
void step_output_end(struct step_output *output);
void step_output_free(struct step_output *output);
