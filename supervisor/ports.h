/* Forwarded ports: the host's listeners, whose connections the mode carries to servers in the
 * sandbox. The packet filter needs no hole for them. */
#pragma once

#include <sys/queue.h>

#include "control/status.h"
#include "policy/machine.h"

struct supervisor;
struct ports;

enum open_connections {
    CONNECTIONS_CUT,
    CONNECTIONS_KEPT,
};

/* Forwards a port from now on. `text` is written as under `ports`, such as "8080:80". Fails if the
 * mode forwards no ports, the tenant lacks the grant, or the host's port is taken. */
MUST_USE struct result ports_add(struct supervisor *supervisor, const char *text,
                                 struct error *err);
/* Takes the same text, or only the host's port. Fails with ERROR_NOT_FOUND. */
MUST_USE struct result ports_remove(struct supervisor *supervisor, const char *text,
                                    enum open_connections open, struct error *err);
/* A lack of memory marks the arena. */
void ports_describe(const struct supervisor *supervisor, struct control_status *status,
                    struct arena *arena);

/* Finds out whether a server listens in the sandbox. The first connects to it, and sends nothing.
 * The second, some time later, hangs up and returns whether the connection was still open. */
void ports_begin_probe(struct supervisor *supervisor, uint16_t guest_port);
bool ports_end_probe(struct supervisor *supervisor);

/* For modes. */

/* The start of a mode's own struct for one connection. */
struct port_connection {
    /* The mode sets this. It must end the connection, and call port_connection_ended(). */
    void (*cut)(struct port_connection *connection);
    struct ports *ports;
    const struct published_port *port; /* NULL once that is removed */
    LIST_ENTRY(port_connection) link;
};

/* The sandbox can take connections. Until then they wait in the kernel's backlog. */
void ports_serve(struct supervisor *supervisor);
void port_connection_ended(struct port_connection *connection);

/* For the supervisor's own start and end. */

/* Listens on the ports of the spec. */
MUST_USE struct result ports_open(struct supervisor *supervisor, struct error *err);
/* Stops listening. The mode ends the open connections. */
void ports_close(struct supervisor *supervisor);
/* Call it after the mode's `release`. */
void ports_free(struct supervisor *supervisor);
