/* keyweir-front reads the HTTP of OpenSandbox's API, which the workload can reach too. It has no
 * token, file or capability, and relays each request to keyweir-opensandbox. */
#include <event2/event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "api/opensandbox/relay.h"
#include "api/server/server.h"
#include "base/file.h"
#include "base/lockdown.h"
#include "base/nvlist.h"

enum {
    MEMORY_MAX = 128 << 20
};

static const struct syscall_rule syscalls[] = {
    ALLOW_SYSCALL(accept4),
    ALLOW_SYSCALL(shutdown),
    ALLOW_SYSCALL_WITH(ioctl, 1, FIONREAD),
};

static void refuse(struct exchange *exchange, enum http_status status, const char *text)
{
    exchange_answer(exchange, status == HTTP_TOO_LARGE ? HTTP_BAD_REQUEST : status,
                    "text/plain; charset=utf-8",
                    span_of(arena_printf(&exchange->arena, "%s\n", text)));
}

static void receive(struct buffer *bytes, size_t len)
{
    bytes->len = 0;
    while (bytes->len < len) {
        char *room = buffer_reserve(bytes, len - bytes->len);
        ssize_t got = room ? read(FRONT_FD_RELAY, room, len - bytes->len) : 0;

        if (got <= 0)
            _exit(EXIT_KEYWEIR_FAILED);
        bytes->len += (size_t)got;
    }
}

/* Blocks, because keyweir-opensandbox takes one request at a time. A head that is admitted is left
 * unanswered. */
static void relay(struct exchange *exchange, enum relay_stage stage)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    CLEANUP(buffer_free) struct buffer bytes = {0};

    nv_add_number(&request, RELAY_STAGE, stage);
    nv_add_text(&request, RELAY_METHOD, exchange->method);
    nv_add_text(&request, RELAY_PATH, exchange->path);
    nv_add_text(&request, RELAY_TOKEN, exchange_header(exchange, "opensandbox-egress-auth"));
    nv_add_text(&request, RELAY_FORWARDED_PROTO, exchange_header(exchange, "x-forwarded-proto"));
    nv_add_bytes(&request, RELAY_PEER, span_bytes(&exchange->peer, sizeof exchange->peer));
    nv_add_bytes(&request, RELAY_BODY, buffer_span(&exchange->body));
    buffer_add_prefixed(&bytes, buffer_span(&request), RELAY_LENGTH_WIDTH);
    if (request.failed || bytes.failed ||
        result_failed(fd_write_all(FRONT_FD_RELAY, buffer_span(&bytes))))
        _exit(EXIT_KEYWEIR_FAILED);
    receive(&bytes, RELAY_LENGTH_WIDTH);
    receive(&bytes,
            cursor_number(&(struct cursor){.rest = buffer_span(&bytes)}, RELAY_LENGTH_WIDTH));

    struct nv_reader answer = nv_read(buffer_span(&bytes));
    enum http_status status = nv_number(&answer, RELAY_STATUS, RELAY_STATUS_MAX);
    const char *type = nv_text(&answer, RELAY_CONTENT_TYPE);
    const char *allowed = nv_optional_text(&answer, RELAY_ALLOW);

    if (answer.failed)
        _exit(EXIT_KEYWEIR_FAILED);
    if (allowed)
        buffer_printf(&exchange->answer_headers, "Allow: %s\r\n", allowed);
    if ((int)status != RELAY_SEND_BODY)
        exchange_answer(exchange, status, type, nv_bytes(&answer, RELAY_BODY));
}

static void admit(struct exchange *exchange, void *context)
{
    (void)context;
    exchange->body_max = RELAY_BODY_MAX;
    relay(exchange, RELAY_HEAD);
    exchange->is_authenticated = !exchange->status;
}

static void serve(struct exchange *exchange, void *context)
{
    (void)context;
    relay(exchange, RELAY_WHOLE);
}

static struct result run(struct error *err)
{
    struct event_base *loop = event_base_new();

    signal(SIGPIPE, SIG_IGN);
#ifndef KEYWEIR_SANITIZE /* the sanitizer's shadow memory would count */
    setrlimit(RLIMIT_DATA, &(struct rlimit){.rlim_cur = MEMORY_MAX, .rlim_max = MEMORY_MAX});
#endif
    if (!loop ||
        !server_new(loop, FRONT_FD_LISTENER, SERVER_ON_TCP,
                    (struct server_handlers){.admit = admit, .serve = serve, .refuse = refuse}))
        return error_set(err, "cannot serve; only 'keyweir sidecar' starts this program");
    TRY(lockdown_drop_capabilities(err));
    TRY(lockdown_hide_memory(err));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    TRY(lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err));
    event_base_dispatch(loop);
    return error_set(err, "the API's event loop failed");
}

int main(void)
{
    struct error err;

    return result_failed(run(&err)) ? error_report(&err) : EXIT_SUCCESS;
}
