/* The caller's side of keyweir-parse. It is a program, not a fork, so that it never has the
 * caller's memory, where real secrets may lie. */
#include "parsers/process.h"

#include <sys/socket.h>

#include "base/helper.h"
#include "base/text.h"
#include "parsers/message.h"

struct result parser_start(struct parser_process *parser, enum parser_kind kind, int input,
                           struct error *err)
{
    struct number_text argument = number_text(kind);
    int type = kind == PARSER_COPY ? SOCK_SEQPACKET : SOCK_STREAM;
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const int fds[PARSER_FD_COUNT] = {[PARSER_FD_INPUT] = input,
                                      [STDOUT_FILENO] = -1,
                                      [STDERR_FILENO] = -1,
                                      [PARSER_FD_CALLER] = theirs};

    TRY(helper_spawn(&parser->child, HELPER_PARSE,
                     &(struct spawn){.argv = (char *[]){argument.text, NULL},
                                     .fds = fds,
                                     .fd_count = COUNT_OF(fds),
                                     .new_session = true},
                     err));
    parser->socket = fd_move(&ours);
    return RESULT_OK;
}

struct result parser_misbehaved(const char *file, struct error *err)
{
    return error_set(err,
                     "cannot check %s: keyweir-parse gave no usable answer; if a sandbox has "
                     "written that file, restore or remove it",
                     file);
}

static bool limit_waiting(int socket, int option)
{
    const struct timeval limit = {.tv_sec = PARSER_TIME_LIMIT_S};

    return setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit) == 0;
}

struct result parser_call(struct parser_process *parser, const struct buffer *request,
                          const char *file, struct nv_reader *reply, struct error *err)
{
    buffer_free(&parser->reply);
    if (request->failed)
        return error_no_memory(err);
    if (!limit_waiting(parser->socket, SO_SNDTIMEO) || !limit_waiting(parser->socket, SO_RCVTIMEO))
        return error_errno(err, "cannot check %s", file);
    if (result_failed(parser_message_send(parser->socket, buffer_span(request))) ||
        result_failed(parser_message_receive(parser->socket, &parser->reply)))
        return parser->reply.failed ? error_no_memory(err) : parser_misbehaved(file, err);
    *reply = nv_read(buffer_span(&parser->reply));

    const char *failure = nv_optional_text(reply, "error");

    return reply->failed ? parser_misbehaved(file, err)
           : failure     ? error_set(err, "%s", failure)
                         : RESULT_OK;
}

void parser_stop(struct parser_process *parser)
{
    if (child_is_running(&parser->child))
        fd_close(&parser->socket);
    child_kill(&parser->child);
    buffer_free(&parser->reply);
}
