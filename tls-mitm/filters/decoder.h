/* Undoes a Content-Encoding, a piece at a time and in bounded memory. */
#pragma once

#include <sys/types.h>

#include "base/result.h"
#include "tls-mitm/http/head.h"

struct decoder;

/* How many codings a message names that change its bytes. `last` becomes the last of them. */
size_t content_codings(const struct fields *fields, struct span *last);

/* For gzip, deflate, br and zstd. NULL for any other, or without memory. */
struct decoder *decoder_new(struct span coding);

/* Takes from the front of `in`, and returns how much it wrote, or -1 if the data is corrupt or
 * grows beyond all reason. After filling `out` it may have more, even with no new input. */
ssize_t decoder_run(struct decoder *decoder, struct span *in, char *out, size_t size);

/* Decodes all of `bytes`, and hands the result over in parts. False where decoder_run() fails. */
MUST_USE bool decoder_feed(struct decoder *decoder, struct span bytes,
                           void (*take)(struct span decoded, void *context), void *context);

/* Data in its coding can start with this byte. */
bool decoder_may_start(const struct decoder *decoder, char byte);
/* It has taken bytes that have not come out yet, such as a part of a block. */
bool decoder_holds_input(const struct decoder *decoder);

/* What it has read so far ends properly. */
bool decoder_is_complete(const struct decoder *decoder);

void decoder_free(struct decoder *decoder);
