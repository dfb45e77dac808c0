/* Parses an HTTP/1.1 request from the sandbox, and refuses any whose framing is ambiguous. */
#pragma once

#include <llhttp.h>

#include "tls-mitm/http/stream.h"

struct http1_reader {
    struct stream *stream;
    llhttp_t parser;
    struct span request_line; /* the part that has arrived */
    bool has_request_line;
    struct field field;
    bool in_fields; /* in the head or the trailers, which are read line by line */
    char last_byte;
    bool is_done;
    bool keeps_alive;
    bool is_http10;
    const char *fault;
    unsigned fault_status;
};

void http1_reader_expect(struct http1_reader *reader, struct stream *stream);
/* Reads as much as the stream has room for, and may set `is_done` or `fault`. Returns whether
 * anything changed. */
bool http1_reader_read(struct http1_reader *reader, struct queue *in);
