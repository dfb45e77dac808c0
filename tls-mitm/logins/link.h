/* The gate's end of its channel to the supervisor; vault/logins/protocol.h has the messages. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "vault/logins/protocol.h"

/* Lives in a filter's state. Set the first two fields, and zero the rest. */
struct login_question {
    struct stream *stream;
    const char *login;
    uint32_t id; /* of all its requests */
    bool is_waiting;
    /* The latest answer. Its texts are in the stream's arena. */
    struct reason refusal;
    struct login_tokens tokens;
};

/* Sends a request with these further fields, which may be NULL. The stream's connection advances
 * when the answer has come. A failure marks the stream's arena. */
void login_ask(struct login_question *question, enum login_request request,
               const struct buffer *fields);
void login_question_free(struct login_question *question);
