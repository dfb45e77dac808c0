/* keyweir-wrap connects to the server and hands the socket over. The bytes are relayed here, so
 * that no socket of the host's network ever enters the sandbox's namespaces. */
#include "supervisor/modes/wrap/forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/handover.h"
#include "base/owning_event.h"
#include "supervisor/modes/wrap/init/plan.h"

enum {
    PIECE_SIZE = 64 << 10,
    DRAIN_MS_MAX = 10 * 1000,
};

/* One direction of a connection. It reads only while nothing waits to be written. */
struct relay_half {
    int from;
    int to;
    struct event *readable;
    struct event *writable;
    bool has_ended;
    struct span unsent;
    char bytes[PIECE_SIZE];
};

struct relay {
    struct port_connection connection; /* first, so that cut() finds the rest */
    struct forwarder *forwarder;
    TAILQ_ENTRY(relay) link;
    uint16_t port;
    int client;
    int server; /* -1 until keyweir-wrap has connected */
    struct relay_half inward;
    struct relay_half outward;
};

struct forwarder {
    struct supervisor *supervisor;
    struct event *answers; /* owns the socket to keyweir-wrap, which is asked one thing at a time */
    bool awaits_answer;
    struct relay *asking; /* NULL if the answer's relay has ended meanwhile */
    TAILQ_HEAD(, relay) relays;
};

static void half_close(struct relay_half *half)
{
    if (half->readable)
        event_free(half->readable);
    if (half->writable)
        event_free(half->writable);
}

static void relay_end(struct relay *relay)
{
    struct forwarder *forwarder = relay->forwarder;

    if (forwarder->asking == relay)
        forwarder->asking = NULL;
    TAILQ_REMOVE(&forwarder->relays, relay, link);
    port_connection_ended(&relay->connection);
    half_close(&relay->inward);
    half_close(&relay->outward);
    fd_close(&relay->client);
    fd_close(&relay->server);
    free(relay);
}

static void cut(struct port_connection *connection)
{
    relay_end((struct relay *)connection);
}

/* Moves one piece, as far as that does not block. Returns false if the target takes no more. */
static bool half_advance(struct relay_half *half)
{
    if (!half->unsent.len) {
        ssize_t len = recv(half->from, half->bytes, sizeof half->bytes, MSG_DONTWAIT);

        if (len <= 0) {
            half->has_ended = len == 0 || errno != EAGAIN;
            if (half->has_ended)
                shutdown(half->to, SHUT_WR);
            return true;
        }
        half->unsent = span_bytes(half->bytes, (size_t)len);
    }

    ssize_t sent = send(half->to, half->unsent.data, half->unsent.len, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent > 0)
        half->unsent = span_after(half->unsent, (size_t)sent);
    half->has_ended = sent < 0 && errno != EAGAIN;
    return !half->has_ended;
}

static bool half_await(struct relay_half *half)
{
    return half->has_ended ||
           event_add(half->unsent.len ? half->writable : half->readable, NULL) == 0;
}

static void on_inward(evutil_socket_t fd, short what, void *context)
{
    struct relay *relay = context;

    (void)fd, (void)what;
    half_advance(&relay->inward); /* a server that reads no more may still be answering */
    if (!half_await(&relay->inward) || (relay->inward.has_ended && relay->outward.has_ended))
        relay_end(relay);
}

static void on_outward(evutil_socket_t fd, short what, void *context)
{
    struct relay *relay = context;

    (void)fd, (void)what;
    if (!half_advance(&relay->outward) || !half_await(&relay->outward) ||
        (relay->inward.has_ended && relay->outward.has_ended))
        relay_end(relay);
}

static bool half_start(struct relay_half *half, int from, int to, event_callback_fn advance,
                       struct relay *relay)
{
    struct event_base *loop = supervisor_loop(relay->forwarder->supervisor);

    half->from = from;
    half->to = to;
    half->readable = event_new(loop, from, EV_READ, advance, relay);
    half->writable = event_new(loop, to, EV_WRITE, advance, relay);
    return half->readable && half->writable && half_await(half);
}

/* If this fails, keyweir-wrap has ended, and so will the run. */
static void ask_for_next(struct forwarder *forwarder)
{
    const struct link_addresses *addresses = &supervisor_link(forwarder->supervisor)->addresses;
    struct relay *relay;

    TAILQ_FOREACH (relay, &forwarder->relays, link)
        if (relay->server < 0)
            break;
    if (!relay || forwarder->awaits_answer)
        return;

    const struct endpoint server = {.address = addresses->sandbox[FAMILY_IPV4].address,
                                    .port = relay->port};

    forwarder->asking = relay;
    forwarder->awaits_answer = send(event_get_fd(forwarder->answers), &server, sizeof server,
                                    MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    struct forwarder *forwarder = context;
    struct relay *relay = MOVE(forwarder->asking);
    CLEANUP(descriptors_close) struct descriptors with = {0};

    (void)what;
    if (receive_with(fd, &(char){0}, 1, &with) <= 0)
        event_del(forwarder->answers);
    forwarder->awaits_answer = false;
    if (relay && with.count)
        relay->server = fd_move(&with.fds[0]);
    if (relay && (relay->server < 0 ||
                  !half_start(&relay->inward, relay->client, relay->server, on_inward, relay) ||
                  !half_start(&relay->outward, relay->server, relay->client, on_outward, relay)))
        relay_end(relay);
    ask_for_next(forwarder);
}

struct port_connection *forwarder_connect(struct forwarder *forwarder, int client, uint16_t port)
{
    AUTO_FREE struct relay *relay = calloc(1, sizeof *relay);

    if (!relay || (relay->client = fcntl(client, F_DUPFD_CLOEXEC, 0)) < 0)
        return NULL;
    relay->connection.cut = cut;
    relay->forwarder = forwarder;
    relay->port = port;
    relay->server = -1;
    TAILQ_INSERT_TAIL(&forwarder->relays, relay, link);
    ask_for_next(forwarder);
    return &MOVE(relay)->connection;
}

struct result forwarder_new(struct supervisor *supervisor, struct forwarder **made,
                            int *helpers_end, struct error *err)
{
    struct forwarder *forwarder = *made = calloc(1, sizeof *forwarder);
    int ends[2];

    if (!forwarder)
        return error_no_memory(err);
    forwarder->supervisor = supervisor;
    TAILQ_INIT(&forwarder->relays);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    *helpers_end = ends[1];
    forwarder->answers =
        event_new(supervisor_loop(supervisor), ends[0], EV_READ | EV_PERSIST, on_answer, forwarder);
    if (!forwarder->answers)
        close(ends[0]);
    return forwarder->answers && event_add(forwarder->answers, NULL) == 0 ? RESULT_OK
                                                                          : error_no_memory(err);
}

/* Waits until some outward halves can go on, and moves them. Returns whether any did. */
static bool drain_some(struct forwarder *forwarder, int timeout_ms)
{
    struct pollfd watched[JOB_CONNECTIONS_MAX];
    struct relay_half *halves[JOB_CONNECTIONS_MAX];
    struct relay *relay;
    nfds_t count = 0;

    TAILQ_FOREACH (relay, &forwarder->relays, link) {
        struct relay_half *half = &relay->outward;

        if (relay->server < 0 || half->has_ended)
            continue;
        halves[count] = half;
        watched[count++] = half->unsent.len ? (struct pollfd){.fd = half->to, .events = POLLOUT}
                                            : (struct pollfd){.fd = half->from, .events = POLLIN};
    }
    if (!count || poll(watched, count, timeout_ms) <= 0)
        return false;
    for (nfds_t i = 0; i < count; i++)
        if (watched[i].revents)
            half_advance(halves[i]);
    return true;
}

static void end_relays(struct forwarder *forwarder)
{
    struct relay *next = TAILQ_FIRST(&forwarder->relays);

    for (struct relay *relay; (relay = next); relay_end(relay))
        next = TAILQ_NEXT(relay, link);
}

void forwarder_drain(struct forwarder *forwarder)
{
    const uint64_t deadline_ms = clock_ms() + DRAIN_MS_MAX;

    if (!forwarder)
        return;
    for (uint64_t now_ms; (now_ms = clock_ms()) < deadline_ms;)
        if (!drain_some(forwarder, (int)(deadline_ms - now_ms)))
            break;
    end_relays(forwarder);
}

void forwarder_free(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    end_relays(forwarder);
    close_event(&forwarder->answers);
    free(forwarder);
}
