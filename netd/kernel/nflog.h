/* The packets that the filter has refused. Their bytes are the sandbox's, and so hostile. */
#pragma once

#include "base/address.h"
#include "base/error.h"

struct refused_packet {
    struct endpoint destination; /* the port is 0 unless it is TCP or UDP */
    uint8_t protocol;
    bool is_straggler; /* TCP that starts nothing: a connection's last packets */
    bool is_loss;      /* the kernel had no room to report some; nothing else is set */
};

MUST_USE struct result nflog_listen(int socket, struct error *err);

/* Reads what is waiting, up to a turn's worth. Returns whether there may be more. */
bool nflog_read(int socket, void (*visit)(const struct refused_packet *packet, void *context),
                void *context);
