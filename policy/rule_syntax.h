/* The text of a rule: a host, host:port, address range or URL. */
#pragma once

#include "policy/rule.h"

/* The list that a rule is in. That decides what the rule means if it has no port or scheme. */
enum rule_use {
    USE_ALLOW,  /* TLS on 443, HTTP on 80 */
    USE_BLOCK,  /* every port */
    USE_HOSTS,  /* as USE_BLOCK, but with no path: `passthrough`, `no_proxy` */
    USE_SECRET, /* TLS on 443 */
};

/* A rule's text, taken apart but not yet given a meaning. */
struct rule_parts {
    enum protocol scheme; /* PROTOCOL_NONE if there is none */
    struct span ports;
    struct span path;
};

/* Sets the rule's host. The caller adds the file and line to an error. */
MUST_USE struct result rule_parse_host(struct span text, struct arena *arena, struct rule *rule,
                                       struct rule_parts *parts, struct error *err);

/* Sets the rule's services. `ports` has numbers and ranges, and may be empty. */
MUST_USE struct result rule_set_services(struct rule *rule, enum rule_use use, enum protocol scheme,
                                         const char *const *ports, struct arena *arena,
                                         struct error *err);

/* Parses the target of `explain`. `target` is empty unless `text` is an HTTP URL. */
MUST_USE struct result destination_parse(struct span text, struct destination *destination,
                                         enum protocol *scheme, struct span *target,
                                         struct error *err);
