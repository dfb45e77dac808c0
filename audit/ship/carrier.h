/* The ways to a sink. Each call blocks. */
#pragma once

#include "audit/reading/entry.h"
#include "netd/upstream/names.h"
#include "policy/host_config.h"

enum {
    SINK_TIMEOUT_S = 20
};

struct route_to_sink {
    const struct sink *sink;
    struct resolution addresses;
    struct span roots;
    bool has_rejected;  /* some records, for good */
    bool may_want_less; /* the last delivery failed as one does that is too large */
};

struct carrier {
    /* `text` is the record as the sink wants it. */
    void (*add)(struct buffer *batch, const struct entry *entry, const char *text);
    /* Succeeds only once the sink has said that it has the batch. */
    struct result (*deliver)(struct route_to_sink *route, struct span batch, struct error *err);
};

extern const struct carrier syslog_carrier;
extern const struct carrier otlp_carrier;
