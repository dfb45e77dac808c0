/* The modes. A new one is a folder here that defines a `struct mode`, and a line in this list. A
 * command in cli/commands/ then puts it into a `struct launch`. */
#pragma once

struct mode; /* see supervisor/mode.h */

extern const struct mode mode_attach;
extern const struct mode mode_run;
extern const struct mode mode_setup; /* in run/ */
extern const struct mode mode_sidecar;
extern const struct mode mode_wrap;
