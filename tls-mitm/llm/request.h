/* Reads what a request says about the cost of its call. */
#pragma once

#include "tls-mitm/llm/routes.h"
#include "tls-mitm/llm/scanner.h"

/* Where a request repeats a key, the costlier value counts. */
struct llm_order {
    struct llm_name model;
    uint64_t size;         /* in bytes */
    uint32_t output_cap;   /* of each choice, or 0 */
    bool lifts_cap;        /* it also leaves the cap open */
    uint32_t choices;      /* of each prompt, or 0 */
    uint32_t prompts;      /* in a list of them, or 0 */
    bool has_stored_input; /* it points to input that the provider keeps or fetches */
    bool in_background;
    bool is_input_only; /* as for embeddings */
};

/* Starts as zeros, but for `route`. */
struct llm_request {
    enum llm_route route;
    struct llm_order order;
    bool is_whole;
    bool is_unreadable; /* it is not one JSON object */
    bool has_type;      /* these two are of a WebSocket message */
    bool creates_response;
    struct scanner scanner;
};

void llm_request_feed(struct llm_request *request, struct span bytes);
void llm_request_end(struct llm_request *request);
/* Leaves it ready for another request on the same route. */
void llm_request_free(struct llm_request *request);
