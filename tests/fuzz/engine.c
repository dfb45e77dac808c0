/* What an engine that was taken over may tell the file server by vhost-user. Each message is a byte
 * for the request, a byte that chooses a descriptor, and a body with its length before it. */
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/handover.h"
#include "tests/fuzz/rig/home.h"
#include "vm-launcher/files/engine_link.h"

enum {
    MEMORY_SIZE = 1 << 16,
    MESSAGES_MAX = 50, /* their replies fit in the socket */
};

static int make_descriptor(uint8_t choice)
{
    if (choice % 3 != 1)
        return choice % 3 ? eventfd(0, 0) : -1;

    int fd = memfd_create("guest", 0);

    require(ftruncate(fd, MEMORY_SIZE) == 0);
    return fd;
}

static void send_message(int socket, struct cursor *in)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    uint32_t request = cursor_u8(in);
    AUTO_CLOSE int fd = make_descriptor(cursor_u8(in));
    struct span body = cursor_prefixed(in, 1);
    const uint32_t head[] = {request, VHOST_USER_VERSION, (uint32_t)body.len};

    buffer_add(&message, span_bytes(head, sizeof head));
    buffer_add(&message, body);
    require(send_with(socket, buffer_span(&message),
                      &(struct descriptors){.fds = {fd}, .count = fd >= 0}) ==
            (ssize_t)message.len);
}

/* Whatever the engine has said, a ring must lead nowhere but into the guest's memory. */
static void use_rings(struct engine_link *link)
{
    static struct descriptor_chain chain;

    for (size_t i = 0; i < VOLUME_RING_COUNT; i++)
        if (ring_peek(&link->rings[i].ring, &link->memory, &chain) == RING_HAS_REQUEST)
            ring_complete(&link->rings[i].ring, &link->memory, &chain, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    size_t descriptors = count_descriptors();
    struct engine_link link;
    struct error err;
    int sockets[2];

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    engine_link_open(&link, sockets[0]);
    for (int i = 0; i < MESSAGES_MAX && in.rest.len && !in.failed; i++) {
        send_message(sockets[1], &in);
        if (result_failed(engine_link_read(&link, &err)))
            break;
        use_rings(&link);
    }
    for (size_t i = 0; i < VOLUME_RING_COUNT; i++) {
        fd_close(&link.rings[i].kick);
        fd_close(&link.rings[i].call);
    }
    if (link.memory.bytes)
        munmap(link.memory.bytes, link.memory.size);
    close(sockets[0]);
    close(sockets[1]);
    require(count_descriptors() == descriptors);
    return 0;
}
