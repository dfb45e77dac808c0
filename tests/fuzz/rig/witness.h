/* Reads what the gate sent, in either version of HTTP, as its receiver would. It shares no code
 * with the gate. */
#pragma once

#include "tests/fuzz/fuzz.h"

struct seen_head {
    struct buffer method;
    struct buffer target;
    struct buffer host; /* every Host or :authority, concatenated */
};

/* Set the first two fields, and zero the rest. */
struct witness {
    void (*judge)(struct seen_head *request); /* NULL to read replies */
    bool may_upgrade;

    struct buffer fields; /* of every head, a line each */
    struct buffer bodies; /* with a newline between those of two messages */
    unsigned status;      /* of the latest reply, in HTTP/1 */
    size_t heads;
    size_t whole_messages; /* in HTTP/1 */
    struct span upgraded;  /* what followed a switch of protocols */
    int fault;             /* llhttp's, or -1 in HTTP/2 */

    struct seen_head head;
    struct buffer name;
};

void witness_http1(struct witness *witness, struct span bytes);
void witness_http2(struct witness *witness, struct span bytes);
void witness_free(struct witness *witness);

/* Adds one chunk of HTTP/1.1. An empty one ends the body. */
void add_chunk(struct buffer *out, struct span bytes);
