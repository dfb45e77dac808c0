#include "api/timeline/timeline.h"

#include <event2/event.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>

#include "api/listen.h"
#include "api/server/server.h"
#include "base/random.h"
#include "policy/ranges.h"

enum {
    TOKEN_LEN = 32
};

DEFINE_OWNED(struct event_base, event_base_free)
DEFINE_OWNED(struct event, event_free)
DEFINE_OWNED(struct server, server_free)

struct timeline {
    const struct log_query *query;
    const struct trusted_keys *keys;
    char token[TOKEN_LEN + 1];
};

static void refuse(struct exchange *exchange, enum http_status status, const char *text)
{
    exchange_answer(exchange, status, "text/plain; charset=utf-8", span_of(text));
}

static void admit(struct exchange *exchange, void *context)
{
    const struct timeline *timeline = context;
    struct span token = span_of(exchange_parameter(exchange, "token"));

    if (token.len != TOKEN_LEN || CRYPTO_memcmp(token.data, timeline->token, TOKEN_LEN) != 0)
        refuse(exchange, HTTP_UNAUTHORIZED,
               "Open the whole address that 'keyweir audit serve' printed.");
    else if (strcmp(exchange->method, "GET") != 0 || strcmp(exchange->path, "/") != 0)
        refuse(exchange, HTTP_NOT_FOUND, "There is only one page.");
    exchange->is_authenticated = !exchange->status;
}

static void serve(struct exchange *exchange, void *context)
{
    const struct timeline *timeline = context;
    CLEANUP(buffer_free) struct buffer page = {0};
    struct error err;

    buffer_add(&exchange->answer_headers,
               SPAN("Referrer-Policy: no-referrer\r\nX-Frame-Options: DENY\r\n"));
    if (result_failed(page_write(timeline->query, timeline->keys, &page, &err)))
        refuse(exchange, HTTP_FAILED, err.text);
    else
        exchange_answer(exchange, HTTP_OK, "text/html; charset=utf-8", buffer_span(&page));
}

static void on_signal(evutil_socket_t number, short what, void *loop)
{
    (void)number, (void)what;
    event_base_loopbreak(loop);
}

static struct result open_listener(const char *listen, int *listener, struct endpoint *endpoint,
                                   struct error *err)
{
    union socket_address address;

    address_parse(SPAN("127.0.0.1"), &endpoint->address);
    if (listen && (!endpoint_parse(span_of(listen), 0, endpoint) ||
                   address_reach(endpoint->address) != REACH_LOOPBACK))
        return error_usage(err, "the page is served without TLS, so only on loopback; write "
                                "--listen 127.0.0.1:PORT, and tunnel with ssh -L");
    TRY(listen_at(*endpoint, listener, err));
    getsockname(*listener, &address.any, &(socklen_t){sizeof address});
    endpoint_from_socket(&address.any, endpoint);
    return RESULT_OK;
}

struct result timeline_serve(const char *listen, const struct log_query *query,
                             const struct trusted_keys *keys, struct error *err)
{
    OWNED(event_base_free) struct event_base *loop = event_base_new();
    CLEANUP(buffer_free) struct buffer trial = {0};
    struct timeline timeline = {.query = query, .keys = keys};
    struct endpoint endpoint = {0};
    int listener;

    TRY(loop ? page_write(query, keys, &trial, err) : error_no_memory(err));
    buffer_free(&trial);
    TRY(open_listener(listen, &listener, &endpoint, err));
    random_text(timeline.token, TOKEN_LEN, "abcdefghijkmnpqrstuvwxyz23456789");
    signal(SIGPIPE, SIG_IGN);

    OWNED(server_free)
    struct server *server = server_new(loop, listener, SERVER_ON_TCP,
                                       (struct server_handlers){.admit = admit,
                                                                .serve = serve,
                                                                .refuse = refuse,
                                                                .secure = NULL,
                                                                .context = &timeline});
    OWNED(event_free) struct event *interrupt = evsignal_new(loop, SIGINT, on_signal, loop);
    OWNED(event_free) struct event *terminate = evsignal_new(loop, SIGTERM, on_signal, loop);

    if (!server || !interrupt || !terminate || event_add(interrupt, NULL) < 0 ||
        event_add(terminate, NULL) < 0)
        return error_no_memory(err);
    printf("http://%s/?token=%s\n", endpoint_text(endpoint).text, timeline.token);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_errno(err, "cannot write the page's address to standard output");
    event_base_dispatch(loop);
    return RESULT_OK;
}
