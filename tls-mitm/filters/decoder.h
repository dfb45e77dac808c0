/* Undoes a Content-Encoding, a piece at a time and in bounded memory. */
#pragma once

#include <sys/types.h>

#include "base/span.h"

struct decoder;

/* For gzip, deflate, br and zstd. NULL for any other, or without memory. */
struct decoder *decoder_new(struct span coding);

/* Takes from the front of `in`, and returns how much it wrote, or -1 if the data is corrupt.
 * After filling `out` it may have more, even with no new input. */
ssize_t decoder_run(struct decoder *decoder, struct span *in, char *out, size_t size);

/* What it has read so far ends properly. */
bool decoder_is_complete(const struct decoder *decoder);

void decoder_free(struct decoder *decoder);
