/* Accepts clients' connections, and closes them. */
#include "api/server/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>

#include "base/accept.h"
#include "base/netns.h"

enum {
    READ_AHEAD_MAX = 65536,
    SILENCE_MAX_S = 30,
    STALL_MAX_S = 60,
};

struct server {
    struct event_base *loop;
    struct server_handlers handlers;
    bool is_unix;
    struct event *accepting;
    TAILQ_HEAD(, client) clients; /* ordered by their last answer, the oldest first */
    size_t count;
};

static bool awaits_answer(const struct client *client)
{
    return client->stage >= STAGE_SERVING && client->stage <= STAGE_ANSWERED;
}

void client_enter_stage(struct client *client, enum client_stage stage)
{
    client->stage = stage;
    bufferevent_set_timeouts(
        client->connection,
        awaits_answer(client) ? NULL : &(struct timeval){.tv_sec = SILENCE_MAX_S, .tv_usec = 0},
        &(struct timeval){.tv_sec = STALL_MAX_S, .tv_usec = 0});
}

static void end_exchange(struct client *client)
{
    struct exchange *exchange = &client->exchange;

    if (exchange->release)
        exchange->release(exchange->context);
    fd_close(&exchange->spool);
    arena_free(&exchange->arena);
    buffer_free(&exchange->body);
    buffer_free(&exchange->answer_headers);
    buffer_free(&client->head);
    *exchange = (struct exchange){
        .peer = exchange->peer, .is_own_user = exchange->is_own_user, .spool = -1};
}

static void client_free(struct client *client)
{
    end_exchange(client);
    bufferevent_free(client->connection);
    TAILQ_REMOVE(&client->server->clients, client, link);
    client->server->count--;
    free(client);
}

static void on_readable(struct bufferevent *connection, void *context)
{
    struct client *client = context;
    struct evbuffer *input = bufferevent_get_input(connection);

    if (client->stage == STAGE_CLOSING)
        evbuffer_drain(input, evbuffer_get_length(input));
    else
        client_parse(client);
    /* With the input at its high watermark, libevent would call this in a busy loop. */
    if (awaits_answer(client) && evbuffer_get_length(input) >= READ_AHEAD_MAX)
        bufferevent_disable(connection, EV_READ);
}

static void on_written(struct bufferevent *connection, void *context)
{
    struct client *client = context;

    if (evbuffer_get_length(bufferevent_get_output(connection)))
        return;
    if (client->stage == STAGE_ANSWERING && client->exchange.drained)
        client->exchange.drained(client->exchange.context);
    else if (client->stage == STAGE_ANSWERED) {
        end_exchange(client);
        TAILQ_REMOVE(&client->server->clients, client, link);
        TAILQ_INSERT_TAIL(&client->server->clients, client, link);
        if (client->keeps_alive) {
            client_expect_request(client);
        } else {
            client_enter_stage(client, STAGE_CLOSING);
            shutdown(bufferevent_getfd(connection), SHUT_WR);
        }
        bufferevent_enable(connection, EV_READ);
        on_readable(connection, client);
    }
}

static void on_event(struct bufferevent *connection, short what, void *context)
{
    struct client *client = context;

    (void)connection;
    if (what & BEV_EVENT_CONNECTED)
        return;
    if (what & BEV_EVENT_EOF && client->stage == STAGE_ANSWERED && !client->handlers->secure)
        client->keeps_alive = false;
    else
        client_free(client);
}

static bool drop_unauthenticated_client(struct server *server)
{
    struct client *client;

    TAILQ_FOREACH (client, &server->clients, link)
        if (!client->exchange.is_authenticated) {
            client_free(client);
            return true;
        }
    return false;
}

/* A wrapped command runs as our user too, so the network namespace must also match. An accepted
 * Unix socket belongs to its peer's namespace. */
static bool is_own_user(int fd, int listener)
{
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0) &&
           netns_cookie_of_socket(fd) == netns_cookie_of_socket(listener);
}

static void on_client(evutil_socket_t listener, short what, void *context)
{
    struct server *server = context;
    union socket_address address;
    AUTO_CLOSE int fd = accept_from(server->accepting, &address);
    bool lacks_descriptors = fd < 0 && (errno == EMFILE || errno == ENFILE);
    AUTO_FREE struct client *client = calloc(1, sizeof *client);
    struct endpoint peer = {0};

    (void)what;
    if (lacks_descriptors)
        drop_unauthenticated_client(server);
    if (fd < 0 || !client ||
        (server->count >= SERVER_CONNECTIONS_MAX && !drop_unauthenticated_client(server)))
        return;
    endpoint_from_socket(&address.any, &peer);
    *client =
        (struct client){.exchange = {.peer = peer.address,
                                     .is_own_user = server->is_unix && is_own_user(fd, listener),
                                     .spool = -1},
                        .server = server,
                        .handlers = &server->handlers};
    client->connection = server->handlers.secure
                             ? server->handlers.secure(server->loop, fd, server->handlers.context)
                             : bufferevent_socket_new(server->loop, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!client->connection)
        return;
    fd_move(&fd);
    bufferevent_setcb(client->connection, on_readable, on_written, on_event, client);
    bufferevent_setwatermark(client->connection, EV_READ, 0, READ_AHEAD_MAX);
    bufferevent_enable(client->connection, EV_READ | EV_WRITE);
    client_expect_request(client);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->count++;
    client = NULL;
}

struct server *server_new(struct event_base *loop, int listener, enum server_socket kind,
                          struct server_handlers handlers)
{
    struct server *server = calloc(1, sizeof *server);

    if (!server)
        return NULL;
    *server = (struct server){
        .loop = loop,
        .handlers = handlers,
        .is_unix = kind == SERVER_ON_UNIX,
        .accepting = event_new(loop, listener, EV_READ | EV_PERSIST, on_client, server)};
    TAILQ_INIT(&server->clients);
    if (!server->accepting || event_add(server->accepting, NULL) < 0)
        server_free(MOVE(server));
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        client_free(client);
    }
    if (server->accepting) {
        int listener = event_get_fd(server->accepting);

        event_free(server->accepting);
        close(listener);
    }
    free(server);
}
