/* Keeps a sandbox from fetching a value in ranges, each too short to be masked. The origin is asked
 * for enough on both sides to hold any value, and the client gets only its part.
 *
 * A range of compressed bytes cannot be decoded by itself, so those are read from their start. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "vault/mask.h"

/* Starts as zeros. Places count from the start of the whole body. */
struct range {
    bool is_prepared;
    bool is_widened;
    bool is_left_alone; /* it does not ask for bytes, so none may come for it */
    bool is_suffix;     /* then, until the reply, `last` is how many bytes are wanted */
    bool was_asked_again;
    uint64_t first; /* what the client wants */
    uint64_t last;
    uint64_t margin;
    uint64_t total;

    bool trims;
    uint64_t position; /* of the next byte to come */
    uint64_t read_to;  /* the client's last byte waits until the body has come this far */
    struct queue last_byte;
    bool has_identity;
    uint8_t identity[32]; /* a digest of the object, and of the values that it is searched for */
};

enum range_reply {
    RANGE_TO_SEARCH, /* if the body that comes is compressed, it is the whole one */
    RANGE_CLEAN,     /* it need not be decoded */
    RANGE_NO_REPLY,  /* the request was sent again, or has failed */
};

void range_widen(struct range *range, struct stream *stream, const struct mask *mask);

/* Rewrites the reply's head for the client. If that sets `trims`, the body must be trimmed. */
enum range_reply range_take_reply(struct range *range, struct stream *stream,
                                  const struct mask *mask, bool is_compressed);

/* Empties `masked`, and moves the client's part to `out`. True once that is all there. */
bool range_trim(struct range *range, struct queue *masked, bool ended, struct queue *out);

void range_free(struct range *range);
