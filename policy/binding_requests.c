/* Finds the bindings that cover a request. */
#include "policy/compiled.h"
#include "policy/path.h"

const struct binding *policy_bindings(const struct policy *policy)
{
    return policy->bindings;
}

bool binding_covers_host(const struct binding *binding, const struct destination *destination)
{
    struct destination any_port = *destination;

    any_port.port = PORT_ANY;
    return binding_covers(binding, &any_port);
}

bool binding_covers_request(const struct binding *binding, struct span method, struct span target)
{
    struct span path = path_of(target);

    return (!binding->methods || texts_contain(binding->methods, method)) &&
           (!binding->paths || (!path_fault(path) && path_always_matches(binding->paths, path)));
}

bool binding_expects_stray(const struct binding *binding, const struct destination *destination,
                           struct span method, struct span target)
{
    if (destination->port != PORT_HTTPS || !span_is(method, "GET"))
        return false;
    TEXTS_FOREACH (route, binding->stray_routes) {
        const char *path = strchrnul(route, '/');

        if (span_is(span_bytes(route, (size_t)(path - route)), destination->name) &&
            span_is(path_of(target), path))
            return true;
    }
    return false;
}

bool binding_applies(const struct policy *policy, const struct binding *binding,
                     const struct destination *destination, struct span method, struct span target)
{
    const struct rule *host = rules_find(&binding->hosts, destination);

    if (!host || !binding_covers_request(binding, method, target))
        return false;
    TEXTS_FOREACH (name, host->kind == HOST_EXACT ? NULL : binding->yields_to) {
        const struct binding *other = policy_binding(policy, name);
        const struct rule *others_host = other ? rules_find(&other->hosts, destination) : NULL;

        if (others_host && others_host->kind == HOST_EXACT &&
            binding_covers_request(other, method, target))
            return false;
    }
    return true;
}
