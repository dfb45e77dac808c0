/* What is said on a control socket. A client writes one JSON object on a line; the answer is
 * another. While a command or a copy runs, each side may write more lines before the answer. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/handover.h"
#include "base/texts.h"

enum {
    CONTROL_MESSAGE_MAX = 256 << 10
};

/* Takes over `message`. */
MUST_USE struct result control_send(int fd, json_t *message, const struct descriptors *with);
/* Blocks for one message. `rest` keeps what was read beyond it. */
MUST_USE struct result control_socket_hear(int fd, struct buffer *rest, json_t **answer,
                                           struct error *err);

/* Fails, with `err`, if the answer reports an error. */
MUST_USE struct result control_outcome(const json_t *answer, struct error *err);

/* Takes the first line out of `bytes`, if that is whole. `message` is NULL if it is no JSON. */
bool control_take_line(struct buffer *bytes, json_t **message);

/* JSON cannot hold every byte that paths and arguments can, so they go in Base64. */
json_t *control_pack_texts(const char *const *texts);
const char **control_unpack_texts(const json_t *packed, struct arena *arena);
/* For showing: bytes that are not UTF-8 are escaped. NULL gives NULL. */
json_t *json_text(const char *text);
