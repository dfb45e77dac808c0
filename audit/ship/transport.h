/* The protocols that carry records to a sink. Each call blocks. */
#pragma once

#include "audit/reading/entry.h"
#include "netd/upstream/names.h"
#include "policy/host_config.h"

enum {
    SINK_TIMEOUT_S = 20
};

struct sink_route {
    const struct sink *sink;
    struct resolution addresses;
    struct span roots;
    bool has_rejected;     /* the sink has permanently rejected some records */
    bool may_be_too_large; /* the last batch may have failed because of its size */
};

struct sink_transport {
    /* Appends one record. `text` is the record's JSON, in the sink's format. */
    void (*add)(struct buffer *batch, const struct entry *entry, const char *text);
    /* Succeeds only after the sink has confirmed the batch. */
    struct result (*deliver)(struct sink_route *route, struct span batch, struct error *err);
};

extern const struct sink_transport syslog_transport;
extern const struct sink_transport otlp_transport;
