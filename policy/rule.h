/* One rule, and sets of them indexed by host. For policy/ alone. */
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

/* PROTOCOL_NONE stands for TCP and UDP alike, in rules that only take away. */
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
    struct service *services;
    size_t service_count;
    const char **methods;   /* none: all */
    const char **paths;     /* none: all */
    const char *repository; /* of a git rule: a pattern such as "acme/app" */
    const char **push;      /* patterns for full ref names */
    const char **except;    /* of a block rule: host patterns that it leaves alone */
    uint64_t body_max;      /* as `body` has it, or 0; see rule_body_max() */
    struct limits limits;
    const struct node *node; /* where it was written; only while a file is being read */
    struct rule *next;       /* in the file's order */
    struct rule *next_alike; /* with the same host */
    struct rule *last_alike; /* kept by the first of them */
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

/* Do not leave it with `break`: it is two loops. */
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

/* The first whose host and port match, or NULL. */
const struct rule *rules_find(const struct rules *rules, const struct destination *destination);

/* The rule's service for this port, or NULL. PORT_ANY matches every service. */
const struct service *rule_service(const struct rule *rule, uint16_t port, bool udp);
/* It says something about requests, so they must be seen. */
bool rule_is_about_requests(const struct rule *rule);
bool rule_has_method(const struct rule *rule, const char *method);

/* The largest body of a request that it allows; of a git rule, of a fetch. */
uint64_t rule_body_max(const struct rule *rule);

/* The host of a rule for names, as a pattern. */
struct host_pattern {
    char text[NAME_SIZE + sizeof "*."];
};
struct host_pattern rule_host_pattern(const struct rule *rule);

/* Of hosts alone. */
bool rule_host_covers(const struct rule *outer, const struct rule *inner);
bool rule_hosts_overlap(const struct rule *a, const struct rule *b);
/* Some host, port and transport matches both. */
bool rules_overlap(const struct rule *a, const struct rule *b);
bool service_covers(const struct service *outer, const struct service *inner);
