/* Opens the lab's servers, and serves them from one poll loop. */
#include "selftest/lab/lab.h"

#include <openssl/ssl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/datagram.h"
#include "selftest/lab/namespaces.h"
#include "selftest/lab/servers.h"
#include "vault/authority.h"

enum {
    SERVE_TIMEOUT_S = 120, /* for an emulated microVM on a busy host */
    BACKLOG = 16,
};

static const struct lab_server {
    int type;
    uint16_t port;
    bool is_on_host;
    void (*serve)(struct lab *lab, int socket);
} servers[LAB_SERVER_COUNT] = {
    {.type = SOCK_DGRAM, .port = LAB_PORT_DNS, .is_on_host = false, .serve = resolver_serve},
    {.type = SOCK_DGRAM, .port = LAB_PORT_RAW, .is_on_host = false, .serve = origin_serve_udp},
    {.type = SOCK_STREAM, .port = LAB_PORT_HTTP, .is_on_host = false, .serve = origin_serve_http},
    {.type = SOCK_STREAM, .port = LAB_PORT_HTTPS, .is_on_host = false, .serve = origin_serve_https},
    {.type = SOCK_STREAM, .port = LAB_PORT_RAW, .is_on_host = false, .serve = origin_serve_tcp},
    {.type = SOCK_STREAM, .port = LAB_PORT_RAW, .is_on_host = true, .serve = origin_serve_tcp},
};

/* The server listens on every address of its namespace, in each family that the namespace has. */
static struct result open_server(const struct lab_namespaces *namespaces,
                                 const struct lab_server *server, int *fd, struct error *err)
{
    struct endpoint local = {.port = server->port};
    union socket_address any;

    if (namespaces->lacks_ipv6)
        local.address = address_from_ipv4(&(struct in_addr){.s_addr = INADDR_ANY});

    socklen_t len = endpoint_to_socket(local, &any);

    *fd =
        namespaces_socket(namespaces, server->is_on_host ? namespaces->host : namespaces->internet,
                          any.any.sa_family, server->type | SOCK_NONBLOCK, 0);
    if (*fd < 0 || bind(*fd, &any.any, len) < 0 ||
        (server->type == SOCK_STREAM ? listen(*fd, BACKLOG) < 0 : !datagram_want_destinations(*fd)))
        return error_errno(err, "cannot start the lab's server on port %u", server->port);
    return RESULT_OK;
}

struct result lab_open(struct lab *lab, struct error *err)
{
    struct lab_namespaces namespaces;

    TRY(namespaces_seal(&namespaces, err));
    lab->lacks_ipv6 = namespaces.lacks_ipv6;
    for (size_t i = 0; i < LAB_SERVER_COUNT; i++)
        TRY(open_server(&namespaces, &servers[i], &lab->servers[i], err));
    if ((lab->witness = witness_open()) < 0)
        return error_errno(err, "cannot open the lab's packet socket (the module af_packet)");
    return origin_prepare(lab, err);
}

struct result lab_serve_until(struct lab *lab, int fd, struct error *err)
{
    struct pollfd watched[LAB_SERVER_COUNT + 1] = {
        [LAB_SERVER_COUNT] = {.fd = fd, .events = POLLIN}};
    uint64_t deadline = clock_ms() + SERVE_TIMEOUT_S * 1000;

    for (size_t i = 0; i < LAB_SERVER_COUNT; i++)
        watched[i] = (struct pollfd){.fd = lab->servers[i], .events = POLLIN};
    while (clock_ms() < deadline) {
        int ready = poll(watched, COUNT_OF(watched), 1000);

        witness_read(lab->witness, &lab->evidence.packets);
        if (ready == 1 && watched[LAB_SERVER_COUNT].revents)
            return RESULT_OK;
        for (size_t i = 0; ready > 0 && i < LAB_SERVER_COUNT; i++)
            if (watched[i].revents)
                servers[i].serve(lab, watched[i].fd);
    }
    return error_set(err, "keyweir did not go on within %d s", SERVE_TIMEOUT_S);
}

void lab_clear_evidence(struct lab *lab)
{
    buffer_free(&lab->evidence.heard);
    buffer_free(&lab->evidence.heard_unbound);
    lab->evidence.packets = (struct packet_counts){0};
}

/* The lab's sockets and namespaces last until the process ends. */
void lab_close(struct lab *lab)
{
    lab_clear_evidence(lab);
    SSL_CTX_free(lab->tls);
    EVP_PKEY_free(lab->key);
    authority_free(lab->forger);
    authority_free(lab->authority);
}
