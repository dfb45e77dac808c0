/* The packets that the filter reports. Their bytes are the sandbox's, and so hostile. */
#pragma once

#include "base/address.h"
#include "base/error.h"

struct logged_packet {
    struct address source;
    struct endpoint destination; /* the port is 0 unless it is TCP or UDP */
    uint8_t protocol;
    bool is_straggler; /* TCP that starts nothing: a connection's last packets */
    bool is_frame;     /* from a packet socket; if it holds no IP, nothing else is set */
    bool is_loss;      /* the kernel had no room to report some; nothing else is set */
};

enum nflog_amount {
    NFLOG_ONE_TURN,
    NFLOG_DRAIN,
};

MUST_USE struct result nflog_listen(int socket, uint16_t group, struct error *err);

/* As the log's `proto`. `number` is room for one that has no name. */
const char *logged_protocol(const struct logged_packet *packet, char number[sizeof "255"]);

/* Reads what is waiting, up to a limit. */
void nflog_read(int socket, void (*visit)(const struct logged_packet *packet, void *context),
                void *context, enum nflog_amount amount);
