/* Searches requests to any host for real secret values, which the sandbox must have got by some
 * other way. filter_exposure searches heads and trailers. filter_swap calls the functions here to
 * search bodies, because only that filter knows whether it has put a value there itself. */
#pragma once

#include "tls-mitm/content/decoder.h"
#include "tls-mitm/content/websocket_reader.h"
#include "tls-mitm/http/filter.h"

/* The state of one request's search. It starts zeroed. */
struct exposure {
    struct stream *stream;
    const struct lease *stopped; /* the secret whose value stops the request, or NULL */
    const char **recorded;       /* the names of secrets that were recorded but let through */
    struct buffer history;
    struct websocket_reader frames;
    struct content_decoder *decoder;
    struct buffer decoded_history;
};

/* Call it with the request's head, before its body. */
void exposure_expect_body(struct exposure *exposure, struct stream *stream);
/* Searches the body's next bytes. Forward them only if exposure_lets_pass() then returns true. */
void exposure_search_body(struct exposure *exposure, struct span bytes);
/* Returns false while the request waits for its finding to be written, and after it is denied. */
bool exposure_lets_pass(struct exposure *exposure);

void exposure_free(struct exposure *exposure);
