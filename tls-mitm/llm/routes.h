/* Tells calls to models from other requests, by their paths. */
#pragma once

#include "tls-mitm/http/head.h"
#include "tls-mitm/llm/name.h"

enum llm_route {
    ROUTE_OTHER,
    ROUTE_UNCOUNTABLE, /* the request may spend tokens that no reply reports */
    ROUTE_CHAT,
    ROUTE_EMBEDDINGS,
    ROUTE_RESPONSES,
    ROUTE_MESSAGES,
    ROUTE_GEMINI,
    ROUTE_CONVERSE, /* Bedrock's */
};

enum llm_route llm_route_of(const char *host, const struct head *head, bool wants_websocket);

/* Returns NAME from a path such as /v1beta/models/NAME:generateContent or /model/NAME/converse, or
 * else an empty name. */
struct llm_name llm_model_in_path(struct span target);
