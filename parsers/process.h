/* Starts keyweir-parse and asks it. The caller must ignore SIGPIPE. */
#pragma once

#include "base/child.h"
#include "base/nvlist.h"
#include "parsers/protocol.h"

/* A zeroed struct has no process. */
struct parser_process {
    struct child child;
    int socket; /* open while there is a process */
    struct buffer reply;
};

/* `input` is borrowed, and -1 for none. */
MUST_USE struct result parser_start(struct parser_process *parser, enum parser_kind kind, int input,
                                    struct error *err);

/* Blocks. `reply` is valid until the next call. `file` names the input in an error. */
MUST_USE struct result parser_call(struct parser_process *parser, const struct buffer *request,
                                   const char *file, struct nv_reader *reply, struct error *err);

/* The error for a reply that no working parser gives. */
struct result parser_misbehaved(const char *file, struct error *err);

void parser_stop(struct parser_process *parser);
