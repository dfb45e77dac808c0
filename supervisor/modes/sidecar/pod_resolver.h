/* A sidecar shares /etc/resolv.conf and /etc/hosts with its workload, which may be able to write
 * them. It could then send allowed names and their lookups to any address. So the first sidecar of
 * a namespace copies both files before the workload starts, and all of them use those copies. */
#pragma once

#include "supervisor/identity.h"
#include "supervisor/spec.h"

/* Makes the copies in the identity folder, unless it has those of `namespace` already, and points
 * this process's lookups at them. `search_list` borrows from the identity. */
MUST_USE struct result pod_resolver_pin(struct identity *identity, const char *namespace,
                                        const char **search_list, struct error *err);

/* Where resolv.conf names Docker's resolver, sets `upstream.dns` to the resolvers behind that one.
 */
void pod_resolver_bypass_docker(struct spec_draft *draft);
