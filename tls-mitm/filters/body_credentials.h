/* Searches a streaming request body for a foreign credential, in the places where the service
 * accepts one: a form, the top level of a JSON object, or the JSON messages of a WebSocket. */
#pragma once

#include "tls-mitm/content/json_scanner.h"
#include "tls-mitm/content/websocket_reader.h"
#include "tls-mitm/filters/exclusive.h"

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

/* The state of one body's search. It starts zeroed. */
struct body_credentials {
    const char *foreign_to; /* the exclusive secret's name, once a foreign credential is found */
    const char *foreign_in; /* where that credential was found */

    struct stream *stream;
    enum body_syntax syntax;
    bool may_be_json;  /* the body has no Content-Type, so it is also checked as JSON */
    bool is_in_object; /* the top-level JSON value is an object */
    uint64_t size;
    struct buffer item; /* the start of the current form field or line */
    struct span boundary;
    enum part_stage stage;
    struct buffer part_headers;
    struct json_scanner scanner;
    struct websocket_reader frames;
};

/* These three functions deny a request whose body cannot be parsed. If `foreign_to` is set after a
 * call, the caller must forward none of that call's bytes. */
void body_credentials_expect(struct body_credentials *check, struct stream *stream);
void body_credentials_feed(struct body_credentials *check, struct span bytes);
void body_credentials_end(struct body_credentials *check);

void body_credentials_free(struct body_credentials *check);
