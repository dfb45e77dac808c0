/* A policy's list of bindings, each of which ties a secret to its hosts. */
#include "policy/compiled.h"

struct result policy_add_binding(struct policy *policy, struct binding *binding)
{
    struct binding **end = &policy->bindings;

    while (*end)
        end = &(*end)->next;
    *end = binding;
    return rules_add_copies(&policy->bound_hosts, &binding->hosts, &policy->arena);
}

const struct binding *policy_binding(const struct policy *policy, const char *secret_name)
{
    const struct binding *binding = policy->bindings;

    while (binding && strcmp(binding->name, secret_name) != 0)
        binding = binding->next;
    return binding;
}

bool binding_covers(const struct binding *binding, const struct destination *destination)
{
    return rules_find(&binding->hosts, destination);
}
