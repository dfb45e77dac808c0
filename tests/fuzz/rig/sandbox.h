/* A control server in the place of a sandbox's supervisor, for fuzzing its clients. The fuzzer
 * chooses its answers and what its guest writes. No program is started. */
#pragma once

#include <event2/event.h>

#include "tests/fuzz/rig/home.h"

#define SANDBOX_ID "box"

struct sandbox_script {
    /* The next request's answer, as a line of the protocol. If it is empty, the request succeeds.
     */
    struct span answer;
    struct span guest_output; /* of each command, or the stream of each copy from the guest */
    size_t request_count;     /* the rig counts them, launches included */
};

extern struct sandbox_script sandbox_script;

/* Resets the script too. */
void sandbox_rig_start(struct event_base *clients_loop);
void sandbox_rig_stop(void);
