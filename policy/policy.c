/* Makes and frees a policy, and gives its simple properties. */
#include "policy/compiled.h"

struct policy *policy_new(void)
{
    struct policy *policy = calloc(1, sizeof *policy);

    if (policy)
        policy->limits = (struct limits){.connections = CONNECTIONS_DEFAULT};
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (struct binding *binding = policy->bindings; binding; binding = binding->next)
        rules_free(&binding->hosts);
    rules_free(&policy->block);
    rules_free(&policy->allow);
    rules_free(&policy->passthrough);
    rules_free(&policy->bound_hosts);
    arena_free(&policy->arena);
    free(policy);
}

const char *policy_as_written(const struct policy *policy)
{
    return policy->as_written;
}

const struct limits *policy_limits(const struct policy *policy)
{
    return &policy->limits;
}

const char *verdict_text(enum verdict verdict)
{
    return verdict == VERDICT_ALLOW ? "allow" : verdict == VERDICT_OBSERVE ? "observe" : "deny";
}

struct host_text destination_host(const struct destination *destination)
{
    struct address_text address = {.text = ""};
    struct host_text host;

    if (!destination->name[0])
        address = address_text(destination->address);
    span_to_string(span_of(destination->name[0] ? destination->name : address.text), host.text,
                   sizeof host.text);
    return host;
}
