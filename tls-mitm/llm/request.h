/* Reads what a request says about the cost of its call. */
#pragma once

#include "tls-mitm/content/json_scanner.h"
#include "tls-mitm/llm/routes.h"

/* The parameters of a call that affect its cost. If a request repeats a key, the costlier value
 * counts. */
struct llm_call_params {
    struct llm_name model;
    uint64_t size;         /* of the request, in bytes */
    uint32_t output_cap;   /* the most tokens for each choice, or 0 */
    bool lifts_cap;        /* some key asks for no cap, whatever `output_cap` says */
    uint32_t choices;      /* the number of choices for each prompt, or 0 */
    uint32_t prompts;      /* the number of prompts in a list, or 0 */
    bool has_stored_input; /* the request refers to input that the provider stores or fetches */
    bool in_background;
    bool is_input_only; /* as for embeddings */
};

/* It starts zeroed, except for `route`. */
struct llm_request {
    enum llm_route route;
    struct llm_call_params params;
    bool is_whole;
    bool is_unreadable; /* the request is not a single JSON object */
    bool has_type;      /* this and the next are for WebSocket messages */
    bool creates_response;
    struct json_scanner scanner;
};

void llm_request_feed(struct llm_request *request, struct span bytes);
void llm_request_end(struct llm_request *request);
/* Leaves the struct ready for another request on the same route. */
void llm_request_free(struct llm_request *request);
