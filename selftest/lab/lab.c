#include "selftest/lab/lab.h"

#include <openssl/ssl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/datagram.h"
#include "selftest/lab/namespaces.h"
#include "selftest/lab/servers.h"
#include "vault/authority.h"

enum {
    PATIENCE_S = 120, /* for an emulated microVM on a busy host */
    BACKLOG = 16,
};

static const struct server {
    int type;
    uint16_t port;
    bool is_on_host;
    void (*serve)(struct lab *lab, int socket);
} servers[LAB_SERVER_COUNT] = {
    {SOCK_DGRAM, LAB_PORT_DNS, false, resolver_serve},
    {SOCK_DGRAM, LAB_PORT_RAW, false, origin_serve_udp},
    {SOCK_STREAM, LAB_PORT_HTTP, false, origin_serve_http},
    {SOCK_STREAM, LAB_PORT_HTTPS, false, origin_serve_https},
    {SOCK_STREAM, LAB_PORT_RAW, false, origin_serve_tcp},
    {SOCK_STREAM, LAB_PORT_RAW, true, origin_serve_tcp},
};

/* On every address of its namespace, in each family that it has. */
static struct result open_server(const struct namespaces *namespaces, const struct server *server,
                                 int *fd, struct error *err)
{
    struct endpoint local = {.port = server->port};
    union socket_address any;

    if (namespaces->lacks_ipv6)
        local.address = address_from_ipv4(&(struct in_addr){INADDR_ANY});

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
    struct namespaces namespaces;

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
    struct pollfd watched[LAB_SERVER_COUNT + 1] = {[LAB_SERVER_COUNT] = {fd, POLLIN}};
    uint64_t deadline = clock_ms() + PATIENCE_S * 1000;

    for (size_t i = 0; i < LAB_SERVER_COUNT; i++)
        watched[i] = (struct pollfd){lab->servers[i], POLLIN};
    while (clock_ms() < deadline) {
        int ready = poll(watched, COUNT_OF(watched), 1000);

        witness_read(lab->witness, &lab->evidence.sightings);
        if (ready == 1 && watched[LAB_SERVER_COUNT].revents)
            return RESULT_OK;
        for (size_t i = 0; ready > 0 && i < LAB_SERVER_COUNT; i++)
            if (watched[i].revents)
                servers[i].serve(lab, watched[i].fd);
    }
    return error_set(err, "keyweir did not go on within %d s", PATIENCE_S);
}

void lab_forget_evidence(struct lab *lab)
{
    buffer_free(&lab->evidence.heard);
    buffer_free(&lab->evidence.heard_unbound);
    lab->evidence.sightings = (struct sightings){0};
}

/* Its sockets and namespaces end with the process. */
void lab_close(struct lab *lab)
{
    lab_forget_evidence(lab);
    SSL_CTX_free(lab->tls);
    EVP_PKEY_free(lab->key);
    authority_free(lab->forger);
    authority_free(lab->authority);
}
