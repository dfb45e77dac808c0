/* Which DNS questions a policy lets through. */
#pragma once

#include "policy/policy.h"

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_MX = 15,
    DNS_TYPE_TXT = 16,
    DNS_TYPE_AAAA = 28,
    DNS_TYPE_SRV = 33,
};

/* The log's name for a type that keyweir asks upstream about. NULL for any other, which an allowed
 * name answers as empty. */
const char *lookup_type_text(uint16_t type);

/* The host in a name such as _ldap._tcp.HOST, for a well-known service; else `name` itself. */
const char *lookup_host_of(const char *name);

/* As policy_decide_name(), but a host's rule also allows the SRV records of its services. */
struct decision policy_decide_lookup(const struct policy *policy, const char *name, bool is_srv);

/* The name is that of an SRV record for a host's web server. */
bool lookup_is_for_web_service(const char *name);

/* How many distinct names may be looked up under `rule`, which is NULL in observe mode. Zero is any
 * number. */
uint32_t policy_names_limit(const struct policy *policy, const struct rule *rule);

/* An allow rule spells this name out. */
bool policy_lists_name(const struct policy *policy, const char *name);
