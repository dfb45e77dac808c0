/* Decodes a Content-Encoding as a stream, in bounded memory. */
#pragma once

#include <sys/types.h>

#include "base/result.h"
#include "tls-mitm/http/head.h"

struct content_decoder;

/* Returns how many real content codings the fields name, and sets `last` to the last of them. */
size_t content_codings(const struct fields *fields, struct span *last);

/* Supports gzip, deflate, br and zstd. Returns NULL for any other coding, or if memory runs out. */
struct content_decoder *decoder_new(struct span coding);

/* Consumes bytes from the front of `in`, and returns how many it wrote to `out`. Returns -1 if the
 * data is corrupt or expands too much. After filling `out`, it may have more output even without
 * new input. */
ssize_t decoder_run(struct content_decoder *decoder, struct span *in, char *out, size_t size);

/* Decodes all of `bytes`, and passes the output to `take` in parts. Returns false if decoder_run()
 * fails. */
MUST_USE bool decoder_feed(struct content_decoder *decoder, struct span bytes,
                           void (*take)(struct span decoded, void *context), void *context);

/* Returns whether data in this coding can start with `byte`. */
bool decoder_may_start(const struct content_decoder *decoder, char byte);
/* Returns whether the decoder has consumed bytes that gave no output yet, such as part of a
 * block. */
bool decoder_holds_input(const struct content_decoder *decoder);

/* Returns whether the input so far is a complete stream. */
bool decoder_is_complete(const struct content_decoder *decoder);

void decoder_free(struct content_decoder *decoder);
