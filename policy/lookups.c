/* Decides DNS questions, and knows the names of SRV records. */
#include "policy/lookups.h"

#include <sys/param.h>

#include "policy/compiled.h"

const char *lookup_type_text(uint16_t type)
{
    static const char *const names[] = {[DNS_TYPE_A] = "A",
                                        [DNS_TYPE_MX] = "MX",
                                        [DNS_TYPE_TXT] = "TXT",
                                        [DNS_TYPE_AAAA] = "AAAA",
                                        [DNS_TYPE_SRV] = "SRV"};

    return type < COUNT_OF(names) ? names[type] : NULL;
}

/* Only these services are allowed, because a label of the sandbox's own choice would carry data to
 * the host's DNS server. */
static const char *const services[] = {"_amqp",
                                       "_amqps",
                                       "_autodiscover",
                                       "_caldav",
                                       "_caldavs",
                                       "_carddav",
                                       "_carddavs",
                                       "_etcd-client",
                                       "_etcd-client-ssl",
                                       "_gc",
                                       "_grpclb",
                                       "_hkp",
                                       "_hkps",
                                       "_http",
                                       "_https",
                                       "_imap",
                                       "_imaps",
                                       "_kerberos",
                                       "_kerberos-adm",
                                       "_kerberos-master",
                                       "_kpasswd",
                                       "_ldap",
                                       "_ldaps",
                                       "_matrix",
                                       "_matrix-fed",
                                       "_minecraft",
                                       "_mongodb",
                                       "_mqtt",
                                       "_mysql",
                                       "_mysqlx",
                                       "_nats",
                                       "_ntp",
                                       "_pgpkey-http",
                                       "_pgpkey-https",
                                       "_pop3",
                                       "_pop3s",
                                       "_postgresql",
                                       "_redis",
                                       "_secure-mqtt",
                                       "_sip",
                                       "_sips",
                                       "_smtp",
                                       "_ssh",
                                       "_stun",
                                       "_stuns",
                                       "_submission",
                                       "_submissions",
                                       "_turn",
                                       "_turns",
                                       "_xmpp-client",
                                       "_xmpp-server",
                                       "_xmpps-client",
                                       NULL};

static bool is_well_known_service(struct span label)
{
    return texts_contain(services, label);
}

const char *lookup_host_of(const char *name)
{
    struct span rest = span_of(name);

    if (name[0] != '_' || !is_well_known_service(span_split(&rest, '.')))
        return name;

    struct span transport = span_split(&rest, '.');

    return rest.len && (span_is(transport, "_tcp") || span_is(transport, "_udp")) ? rest.data
                                                                                  : name;
}

struct decision policy_decide_lookup(const struct policy *policy, const char *name, bool is_srv)
{
    struct decision own = policy_decide_name(policy, name);
    const char *host = is_srv ? lookup_host_of(name) : name;

    if (host == name || (!decision_passes(own) && own.rule))
        return own;

    struct decision of_host = policy_decide_name(policy, host);

    /* A block rule for the host wins over a wildcard that allows the longer name. */
    return of_host.rule || own.verdict != VERDICT_ALLOW ? of_host : own;
}

bool lookup_is_for_web_service(const char *name)
{
    return span_starts_with(span_of(name), SPAN("_http._tcp.")) ||
           span_starts_with(span_of(name), SPAN("_https._tcp."));
}

uint32_t policy_names_limit(const struct policy *policy, const struct rule *rule)
{
    if (rule && !rule_is_wildcard(rule))
        return 0;
    if (rule && rule->limits.names)
        return rule->limits.names;
    if (policy->limits.names)
        return policy->limits.names;
    if (rule && rule->kind != HOST_ANY)
        return NAMES_DEFAULT;

    /* Where any host may be reached, a DNS tunnel gains nothing except a way around a limit on
     * uploads. So the number of names follows from that limit. */
    uint64_t upload = policy->limits.upload;

    if (rule && rule->limits.upload && (!upload || rule->limits.upload < upload))
        upload = rule->limits.upload;
    return upload ? (uint32_t)MIN(MAX(upload / NAME_SIZE, NAMES_DEFAULT), NAMES_MAX) : 0;
}

bool policy_lists_name(const struct policy *policy, const char *name)
{
    struct destination host = {.port = PORT_ANY};

    span_to_string(span_of(name), host.name, sizeof host.name);

    const struct rule *narrowest = rules_find(&policy->allow, &host);

    return narrowest && !rule_is_wildcard(narrowest);
}
