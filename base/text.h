/* Escapes untrusted text for where it is shown, and formats numbers and sizes. */
#pragma once

#include "base/buffer.h"

/* Adds `text` with every byte outside printable ASCII as \xNN. For what a sandbox chose. */
void text_as_ascii(struct buffer *out, struct span text);

/* Adds `text` with control characters (C0 but the newline, DEL, C1) as \xNN. Other UTF-8 stays. */
void text_for_terminal(struct buffer *out, struct span text);

/* Adds `text` as one word for a POSIX shell. */
void text_for_shell(struct buffer *out, struct span text);

/* Adds a name or an address as a URL has it: IPv6 in brackets. */
void text_as_host(struct buffer *out, const char *host);

/* Adds two lower-case digits for each byte. */
void text_as_hex(struct buffer *out, struct span bytes);

/* Adds `text` with each `from` replaced by `to`. Returns whether there was one. */
bool replace_all(struct buffer *out, struct span text, struct span from, struct span to);

/* Returned by value, so that `size_text(n).text` can be an argument. */
struct size_text {
    char text[16];
};

struct number_text {
    char text[sizeof "18446744073709551615"];
};

/* In decimal, for where printf() would be much of a request's cost. */
struct number_text number_text(uint64_t number);

/* Such as 512M or 1.5G. */
struct size_text size_text(uint64_t bytes);

/* Whether `text` is safe as a file's name: up to `max` letters, digits, '.', '_' and '-', of which
 * the first is not '.' or '-'. */
bool is_plain_name(const char *text, size_t max);
#define PLAIN_NAME_RULE \
    "up to %d letters, digits, '.', '_' and '-', and starts with a letter or digit"
