/* Keeps a sandbox from fetching a secret in byte ranges that are each too short to be masked. The
 * origin is asked for a margin on both sides that is large enough for any secret, and the client
 * gets only the part that it asked for.
 *
 * A range of compressed bytes cannot be decoded by itself, so a compressed object is read from its
 * start. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "vault/mask.h"

/* The state of one request's range. It starts zeroed. Offsets count from the start of the
 * object. */
struct range_request {
    bool is_prepared;
    bool is_widened;
    /* The request's range is no read of bytes, so a byte range in reply is refused. */
    bool is_not_for_bytes;
    bool is_suffix; /* until the reply arrives, `last` is then the number of bytes wanted */
    bool was_asked_again;
    uint64_t first; /* this and `last` are the client's range */
    uint64_t last;
    uint64_t margin;
    uint64_t total;

    bool trims;
    uint64_t position; /* the offset of the next byte from the origin */
    uint64_t read_to;  /* the client's last byte is held until this offset has been read */
    struct queue last_byte;
    bool has_identity;
    uint8_t identity[32]; /* a digest that names the object and the secrets searched for */
};

enum range_reply {
    RANGE_TO_SEARCH, /* the body must be searched; if it is compressed, it is complete */
    RANGE_CLEAN,     /* the part is known to hold no secret, and need not be decoded */
    RANGE_NO_REPLY,  /* the request was sent again, or has failed */
};

void range_widen(struct range_request *range, struct stream *stream, const struct mask *mask);

/* Rewrites the reply's head for the client. If that sets `trims`, the body must be trimmed. */
enum range_reply range_take_reply(struct range_request *range, struct stream *stream,
                                  const struct mask *mask, bool is_compressed);

/* Empties `masked`, and moves the client's part to `out`. Returns true once that part is
 * complete. */
bool range_trim(struct range_request *range, struct queue *masked, bool ended, struct queue *out);

void range_free(struct range_request *range);
