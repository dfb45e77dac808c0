/* `--detach`: the sandbox goes on in a process of its own, while its caller returns. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The descriptors are -1 for a sandbox that is not detached, and once it has been announced. */
struct detachment {
    int caller;
    int callers_errors;
    off_t output_start; /* what comes before is of earlier runs, or has been shown */
};

/* Returns in a child, which still has the terminal. The parent prints the line given to
 * detach_announce(), and exits with 0. If the child ends before that, the parent exits with the
 * child's status. */
MUST_USE struct result detach_begin(struct detachment *detachment, struct error *err);
/* Leaves the terminal. Output goes to a file beside the logs from here on. */
MUST_USE struct result detach_leave_terminal(struct detachment *detachment, const char *id,
                                             struct error *err);
/* For a sandbox that is not detached: keeps an earlier run's output from passing for its own. */
void detach_note_foreground_run(const char *id);
/* Until the announcement: shows the caller the output that it has not seen. */
void detach_show_output(struct detachment *detachment);
void detach_announce(struct detachment *detachment, const char *line);
/* If the start was never announced, shows the caller the output file, which has the cause. */
void detach_end(struct detachment *detachment);
