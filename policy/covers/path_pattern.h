/* Patterns of absolute paths. Each name of a pattern is a shell glob, in which a backslash quotes
 * the next character. The name `**` stands for any number of names. */
#pragma once

#include "base/buffer.h"

enum {
    PATH_PATTERN_NAMES_MAX = 63
};

struct path_match {
    bool matches; /* the path itself, or a folder above it */
    /* The path's last name took part in a match that may be completed below it. */
    bool leads_on;
    /* Two folders with the same progress have the same matches below them. */
    uint64_t progress;
};

/* A pattern of more than PATH_PATTERN_NAMES_MAX names matches nothing. */
struct path_match path_pattern_match(const char *pattern, const char *path);
/* Adds a pattern that matches only `text`. */
void path_pattern_quote(struct buffer *out, struct span text);
