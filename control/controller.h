/* What a controller says. A controller is a program that the supervisor starts to steer its sandbox
 * for an API, as keyweir-opensandbox does. It gets a control connection as CONTROLLER_FD.
 *
 * A controller may lay an overlay over the Sandboxfile, which needs no approval. So the supervisor
 * takes a controller's requests on that connection alone, and never from the control socket.
 *
 * The controller first sends these, in this order. The sandbox does not start until it has.
 *
 *     CONTROL_GET_SETUP    asks what the controller needs to know
 *     CONTROL_CONFIGURE    gives the first overlay; answered once the sandbox's rules hold
 *     CONTROL_START        lets the sandbox start
 *
 * The API's listening sockets go with CONTROL_CONFIGURE. The supervisor keeps them open until no
 * client can reach them, so that the sandbox cannot take their ports if the controller dies.
 *
 * The controller may send CONTROL_ABORT at any time, and all other requests after those three. It
 * exits when the connection is closed. If it exits sooner, the sandbox is cut off. */
#pragma once

#include <stdint.h>

#include "base/span.h"

enum {
    CONTROLLER_FD = 3
};

struct control_setup {
    struct span note; /* the last that was saved in this sandbox's identity; may be empty */
    bool exports_ca;  /* the user has named a folder in which the workload gets the CA */
};

struct control_overlay_secret {
    const char *name;        /* that of its binding */
    const char *placeholder; /* ignored if a secret of this name has been given before */
    struct span value;
};

/* Each overlay replaces the one before it, rules and values at once. */
struct control_overlay {
    struct span rules;         /* JSON, as policy/compat/overlay.h describes it */
    bool refuses_denied_hosts; /* fail unless the rules allow every host of the bindings */
    const struct control_overlay_secret *secrets;
    size_t secret_count;
    /* JSON that is saved in the identity with the overlay, so it must hold no secret. If it is
     * empty, the note stays as it was. */
    struct span note;
};

struct control_resolver {
    const char *address;
    uint16_t port;
};

struct control_configuration {
    struct control_overlay overlay;           /* without secrets */
    const char *const *labels;                /* KEY=VALUE, before those of the command line */
    const struct control_resolver *resolvers; /* in place of the host's, if there are any */
    size_t resolver_count;
};

struct control_configured {
    struct span ca_certificate; /* in PEM */
};

struct control_abort {
    const char *text;
    const char *code; /* a word from base/error.h, which decides the exit status */
};
