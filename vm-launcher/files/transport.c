#include "vm-launcher/files/transport.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "vm-launcher/files/engine_link.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/watches.h"

enum {
    REQUESTS_PER_TURN = 64,
    /* Far fewer than a ring holds, so that the init can always take the changes. */
    PARKED_MAX = 64,
    /* A guest whose init has stopped taking changes still gets its locks. */
    CATCH_UP_MAX_MS = 5000,
    UPKEEP_EVERY_MS = 30 * 1000,
};

/* A reply that waits for its time. */
struct parked_reply {
    struct volume_ring *ring;
    uint16_t head;
    struct reply reply;
    uint64_t ticket;
    uint64_t deadline_ms;
};

struct transport {
    struct engine_link link;
    struct file_server *server;
    struct parked_reply parked[PARKED_MAX];
    size_t parked_count;
    struct descriptor_chain chain;
    uint64_t busy_ms; /* when the last request came */
    uint64_t upkeep_ms;
};

static void interrupt(struct transport *transport, struct volume_ring *ring)
{
    if (ring_take_interrupt(&ring->ring, &transport->link.memory, transport->link.has_event_index))
        eventfd_write(ring->call, 1);
}

static bool is_due(const struct file_tree *tree, const struct parked_reply *parked)
{
    switch (parked->reply.time) {
    case REPLY_WHEN_CHANGES_WAIT:
        return changes_are_waiting(tree);
    case REPLY_WHEN_CHANGES_ARE_APPLIED:
        return changes_are_applied(tree, parked->ticket) || clock_ms() >= parked->deadline_ms;
    default:
        return true;
    }
}

static void release_due_replies(struct transport *transport)
{
    for (size_t i = transport->parked_count; i-- > 0;) {
        struct parked_reply *parked = &transport->parked[i];
        struct ring *ring = &parked->ring->ring;

        if (ring->ready && !is_due(&transport->server->tree, parked))
            continue;
        if (ring->ready && ring->parked) {
            ring_complete_parked(ring, &transport->link.memory, parked->head, parked->reply.len);
            interrupt(transport, parked->ring);
        }
        *parked = transport->parked[--transport->parked_count];
    }
}

static void answer(struct transport *transport, struct volume_ring *ring)
{
    const struct descriptor_chain *chain = &transport->chain;
    const struct file_tree *tree = &transport->server->tree;
    struct parked_reply parked = {.ring = ring, .head = chain->head};

    parked.reply = server_answer(transport->server, chain->readable, chain->writable);
    transport->busy_ms = clock_ms();
    parked.ticket = changes_ticket(tree);
    parked.deadline_ms = transport->busy_ms + CATCH_UP_MAX_MS;
    if (transport->parked_count < PARKED_MAX && !is_due(tree, &parked)) {
        ring_park(&ring->ring);
        transport->parked[transport->parked_count++] = parked;
        return;
    }
    ring_complete(&ring->ring, &transport->link.memory, chain, parked.reply.len);
    interrupt(transport, ring);
}

/* Sets `has_more` if the ring was not emptied. */
static struct result serve_ring(struct transport *transport, struct volume_ring *ring,
                                bool *has_more, struct error *err)
{
    for (int i = 0; i < REQUESTS_PER_TURN; i++) {
        enum ring_status status =
            ring_peek(&ring->ring, &transport->link.memory, &transport->chain);

        if (status == RING_BROKEN)
            return error_set(err, "the guest has broken the ring of its volumes");
        if (status == RING_EMPTY)
            return RESULT_OK;
        answer(transport, ring);
    }
    *has_more = true;
    return RESULT_OK;
}

static int sooner(int timeout_ms, uint64_t due_ms)
{
    uint64_t now = clock_ms();
    int left = due_ms > now ? (int)(due_ms - now) : 0;

    return timeout_ms < 0 || left < timeout_ms ? left : timeout_ms;
}

/* Does what is due, and returns how long the next wait may be. */
static int do_upkeep(struct transport *transport)
{
    struct file_tree *tree = &transport->server->tree;
    bool has_open_files = !TAILQ_EMPTY(&tree->open_files);

    if (clock_ms() >= transport->upkeep_ms) {
        open_files_record_old(tree);
        transport->upkeep_ms = clock_ms() + UPKEEP_EVERY_MS;
    }

    int timeout_ms = recorder_work(tree, transport->busy_ms);

    release_due_replies(transport);
    for (size_t i = 0; i < transport->parked_count; i++)
        if (transport->parked[i].reply.time == REPLY_WHEN_CHANGES_ARE_APPLIED)
            timeout_ms = sooner(timeout_ms, transport->parked[i].deadline_ms);
    return has_open_files ? sooner(timeout_ms, transport->upkeep_ms) : timeout_ms;
}

enum polled {
    POLLED_ENGINE = VOLUME_RING_COUNT, /* after the rings */
    POLLED_WATCHES,
    POLLED_COUNT
};

static struct result wait_for_work(struct transport *transport, int timeout_ms, struct error *err)
{
    struct file_tree *tree = &transport->server->tree;
    struct pollfd polled[POLLED_COUNT] = {
        [POLLED_ENGINE] = {.fd = transport->link.socket, .events = POLLIN},
        [POLLED_WATCHES] = {.fd = watches_descriptor(tree), .events = POLLIN}};

    for (size_t i = 0; i < VOLUME_RING_COUNT; i++)
        polled[i] = (struct pollfd){.fd = transport->link.rings[i].kick, .events = POLLIN};
    if (poll(polled, POLLED_COUNT, timeout_ms) < 0 && errno != EINTR)
        return error_errno(err, "the file server cannot wait for requests");
    for (size_t i = 0; i < VOLUME_RING_COUNT; i++)
        if (polled[i].revents)
            eventfd_read(polled[i].fd, &(eventfd_t){0});
    if (polled[POLLED_WATCHES].revents)
        watches_read(tree, NULL);
    return polled[POLLED_ENGINE].revents ? engine_link_read(&transport->link, err) : RESULT_OK;
}

struct result transport_serve(int socket, struct file_server *server, struct error *err)
{
    static struct transport transport;

    transport.server = server;
    engine_link_open(&transport.link, socket);
    while (!transport.link.is_closed) {
        bool has_more = false;

        for (size_t i = 0; i < VOLUME_RING_COUNT; i++)
            TRY(serve_ring(&transport, &transport.link.rings[i], &has_more, err));

        int timeout_ms = do_upkeep(&transport);

        TRY(wait_for_work(&transport, has_more ? 0 : timeout_ms, err));
    }
    return RESULT_OK;
}
