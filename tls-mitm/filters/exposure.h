/* Looks for real values in a request, to whatever host: the sandbox has them by another way.
 * filter_exposure searches heads and trailers. Bodies are searched from the swap's filter, which
 * knows whether it has put a value there itself. */
#pragma once

#include "tls-mitm/filters/decoder.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/llm/frames.h"

/* Starts as zeros. */
struct exposure {
    struct stream *stream;
    const struct lease *stopped; /* the request must not go on, because of this one */
    const char **recorded;       /* the names of those that do not stop it */
    struct buffer history;
    struct frames frames;
    struct decoder *decoder;
    struct buffer decoded_history;
};

/* Call it with the request's head, before its body. */
void exposure_expect_body(struct exposure *exposure, struct stream *stream);
/* Searches the body's next bytes. None of them may go on unless exposure_lets_pass() then says so.
 */
void exposure_search_body(struct exposure *exposure, struct span bytes);
/* False while the request waits for its finding to be written, and once it is refused. */
bool exposure_lets_pass(struct exposure *exposure);

void exposure_free(struct exposure *exposure);
