/* One rule, and sets of rules that are indexed by host. */
#pragma once

#include "base/table.h"
#include "base/texts.h"
#include "policy/policy.h"

enum {
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
    PORT_ANY = 0,
    RULES_MAX = 50000,
    PATTERN_RULES_MAX = 1024, /* in one list: those of one domain are tried in turn */
    GIT_FETCH_BODY_DEFAULT = 8 << 20,
};

enum host_kind {
    HOST_EXACT,
    HOST_BELOW, /* any name below `name` */
    HOST_ANY,   /* any name */
    HOST_ADDRESS,
    HOST_PATTERN, /* `name` has a `*` that stays within its label; see host_pattern.h */
};

/* A range of ports, with the protocol on them. In `block` and the other lists that allow nothing,
 * PROTOCOL_NONE stands for both TCP and UDP. */
struct service {
    uint16_t first_port;
    uint16_t last_port;
    enum protocol protocol;
};

struct rule {
    const char *text;
    const char *name;
    enum host_kind kind;
    struct prefix prefix;
    bool is_private;
    bool is_from_preset; /* `text` then names the preset; not set in a decoded policy */
    struct service *services;
    size_t service_count;
    const char **methods;   /* none: all */
    const char **paths;     /* none: all */
    const char *repository; /* of a git rule: a pattern such as "acme/app" */
    const char **push;      /* patterns for full ref names */
    const char **except;    /* of a block rule: host patterns that it does not block */
    uint64_t body_max;      /* as `body` has it, or 0; see rule_body_max() */
    struct limits limits;
    const struct node *node;    /* where it was written; only while a file is being read */
    struct rule *next;          /* in the file's order */
    struct rule *next_in_chain; /* with the same host */
    struct rule *last_in_chain; /* set only in a chain's first rule */
};

/* A zeroed set is empty. */
struct rules {
    struct rule *first;
    struct rule *last;
    size_t count;
    size_t pattern_count;
    bool has_wildcards;
    struct table chains;
};

/* Walks the rules that match one host: its own, then wildcards from the narrowest outwards. */
struct rule_walk {
    const struct rules *rules;
    const struct destination *destination;
    const char *suffix;  /* the next domain to look up; NULL after the last */
    bool tried_patterns; /* of that domain, which come before its "*." */
    const struct rule *next;
};

/* `break` does not leave this loop, which is two nested ones. */
#define RULES_FOREACH(item, set, host)                                            \
    for (struct rule_walk item##_walk = rules_walk(set, host); item##_walk.rules; \
         item##_walk.rules = NULL)                                                \
        for (const struct rule *item; (item = rule_walk_next(&item##_walk));)

/* Borrows the rule. */
MUST_USE struct result rules_add(struct rules *rules, struct rule *rule);
/* A rule can be in one list only, so these are copied into the arena. */
MUST_USE struct result rules_add_copies(struct rules *rules, const struct rules *from,
                                        struct arena *arena);
void rules_free(struct rules *rules);
struct rule_walk rules_walk(const struct rules *rules, const struct destination *destination);
const struct rule *rule_walk_next(struct rule_walk *walk);

/* The first rule whose host and port match, or NULL. */
const struct rule *rules_find(const struct rules *rules, const struct destination *destination);

/* The rule's service for this port, or NULL. PORT_ANY matches every service. */
const struct service *rule_service(const struct rule *rule, uint16_t port, bool udp);
static inline const struct service *rule_tcp_service(const struct rule *rule, uint16_t port)
{
    const bool udp = false;

    return rule_service(rule, port, udp);
}

/* The rule restricts requests, so the gate must see them. */
bool rule_is_about_requests(const struct rule *rule);
bool rule_has_method(const struct rule *rule, const char *method);

/* The largest request body that the rule allows. For a git rule, that of a fetch. */
uint64_t rule_body_max(const struct rule *rule);

/* The host of a rule, as a pattern. Not for address rules. */
struct host_pattern {
    char text[NAME_SIZE + sizeof "*."];
};
struct host_pattern rule_host_pattern(const struct rule *rule);

/* For an address rule. */
bool rule_has_address(const struct rule *rule, struct address address);
/* The service is for UDP if `udp` is set, or else for TCP. */
bool service_carries(const struct service *service, bool udp);
