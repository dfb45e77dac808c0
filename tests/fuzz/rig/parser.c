/* Replaces the calls that start keyweir-parse and ask it. */
#include "tests/fuzz/rig/parser.h"

#include "parsers/process.h"

static parser_handler *handler;
static struct span forged_reply;

void parser_answer_by(parser_handler *handle)
{
    handler = handle;
}

void parser_answer_with(struct span reply)
{
    handler = NULL;
    forged_reply = reply;
}

struct result start_here(struct parser_process *parser, enum parser_kind kind, int input,
                         struct error *err) REPLACES(parser_start);
struct result start_here(struct parser_process *parser, enum parser_kind kind, int input,
                         struct error *err)
{
    (void)parser, (void)kind, (void)err;
    require(input < 0 || dup2(input, PARSER_FD_INPUT) == PARSER_FD_INPUT);
    return RESULT_OK;
}

struct result call_here(struct parser_process *parser, const struct buffer *request,
                        const char *file, struct nv_reader *reply, struct error *err)
    REPLACES(parser_call);
struct result call_here(struct parser_process *parser, const struct buffer *request,
                        const char *file, struct nv_reader *reply, struct error *err)
{
    struct nv_reader fields = nv_read(buffer_span(request));

    buffer_free(&parser->reply);
    if (handler)
        require_ok(handler(&fields, &parser->reply, err));
    else
        buffer_add(&parser->reply, forged_reply);
    *reply = nv_read(buffer_span(&parser->reply));
    require(!handler || (!fields.failed && !reply->failed));
    return reply->failed ? parser_misbehaved(file, err) : RESULT_OK;
}
