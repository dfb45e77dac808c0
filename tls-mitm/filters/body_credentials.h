/* Looks for a stranger's credential in a body as it streams by, where a service would take one
 * there: in a form, in the top of a JSON object, or in a WebSocket's JSON messages. */
#pragma once

#include "tls-mitm/filters/exclusive.h"
#include "tls-mitm/llm/frames.h"
#include "tls-mitm/llm/scanner.h"

enum body_syntax {
    SYNTAX_NONE,
    SYNTAX_FORM,
    SYNTAX_MULTIPART,
    SYNTAX_JSON,
    SYNTAX_WEBSOCKET,
};

enum part_stage {
    PART_CONTENT,
    PART_HEADERS,
    PART_FIRST_LINE,
};

/* Starts as zeros. */
struct body_credentials {
    const char *foreign_to; /* the name of the secret, once a stranger's credential was found */
    const char *foreign_in; /* and where that stands */

    struct stream *stream;
    enum body_syntax syntax;
    bool may_be_json;  /* besides that, since it has no type */
    bool is_in_object; /* the JSON value at the top is one */
    uint64_t size;
    struct buffer item; /* the start of the pair or line that is coming in */
    struct span boundary;
    enum part_stage stage;
    struct buffer part_headers;
    struct scanner scanner;
    struct frames frames;
};

/* These three refuse a request whose body cannot be read. None of the bytes may go on if
 * `foreign_to` is then set. */
void body_credentials_expect(struct body_credentials *check, struct stream *stream);
void body_credentials_feed(struct body_credentials *check, struct span bytes);
void body_credentials_end(struct body_credentials *check);

void body_credentials_free(struct body_credentials *check);
