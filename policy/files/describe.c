/* What `keyweir check` says about a sandbox. */
#include "policy/files/describe.h"
#include "base/text.h"
#include "policy/coverage.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"

enum {
    WARNINGS_SIZE_MAX = 1 << 20
};

static void add_list(struct buffer *out, const char *before, const char *const *list)
{
    TEXTS_FOREACH (item, list) {
        buffer_printf(out, "%s%s", before, item);
        before = ", ";
    }
}

static void describe_host(const struct rule *rule, struct buffer *out)
{
    if (rule->kind != HOST_ADDRESS)
        buffer_printf(out, "%s", rule_host_pattern(rule).text);
    else if (rule->prefix.bits == ADDRESS_BITS)
        buffer_printf(out, "%s", address_text(rule->prefix.address).text);
    else
        buffer_printf(out, "%s", prefix_text(rule->prefix).text);
}

static void describe_service(const struct service *service, struct buffer *out)
{
    static const char *const protocols[] = {
        [PROTOCOL_NONE] = "anything", [PROTOCOL_TLS] = "TLS", [PROTOCOL_HTTP] = "HTTP",
        [PROTOCOL_TCP] = "any TCP",   [PROTOCOL_UDP] = "UDP",
    };

    buffer_printf(out, "%s on ", protocols[service->protocol]);
    if (service->first_port == 1 && service->last_port == UINT16_MAX)
        buffer_printf(out, "any port");
    else if (service->first_port == service->last_port)
        buffer_printf(out, "%u", service->first_port);
    else
        buffer_printf(out, "%u-%u", service->first_port, service->last_port);
}

static void describe_limits(const char *before, const struct limits *limits, struct buffer *out)
{
    size_t start = out->len;

    if (limits->upload)
        buffer_printf(out, "%s%llu bytes of upload", before, (unsigned long long)limits->upload);
    if (limits->requests)
        buffer_printf(out, "%s%u requests in %u s", out->len > start ? ", " : before,
                      limits->requests, limits->requests_period_s);
    if (limits->tokens)
        buffer_printf(out, "%s%u tokens", out->len > start ? ", " : before, limits->tokens);
    if (limits->connections)
        buffer_printf(out, "%s%u open connections", out->len > start ? ", " : before,
                      limits->connections);
    if (limits->names)
        buffer_printf(out, "%s%u names under a wildcard", out->len > start ? ", " : before,
                      limits->names);
}

static void describe_rules(const char *heading, const struct rules *rules, struct buffer *out)
{
    if (rules->first)
        buffer_printf(out, "  %s\n", heading);
    for (const struct rule *rule = rules->first; rule; rule = rule->next) {
        buffer_printf(out, "    ");
        describe_host(rule, out);
        for (size_t i = 0; i < rule->service_count; i++) {
            buffer_printf(out, i ? ", " : ": ");
            describe_service(&rule->services[i], out);
        }
        add_list(out, "; except ", rule->except);
        add_list(out, "; only ", rule->methods);
        add_list(out, "; paths ", rule->paths);
        if (rule->repository)
            buffer_printf(out, "; git fetch of %s", rule->repository);
        add_list(out, "; push to ", rule->push);
        if (rule->body_max || rule->repository)
            buffer_printf(out, "; %s up to %s", rule->repository ? "a fetch's request" : "a body",
                          size_text(rule_body_max(rule)).text);
        if (rule->is_private)
            buffer_printf(out, "; also at a private address");
        describe_limits("; at most ", &rule->limits, out);
        buffer_printf(out, rule->is_from_preset ? "  (%s)\n" : "\n", rule->text);
    }
}

void describe_secret(const struct sandbox *sandbox, const struct secret_spec *secret,
                     struct buffer *out)
{
    static const char *const sources[] = {[SECRET_FROM_ENV] = "env",
                                          [SECRET_FROM_FILE] = "file",
                                          [SECRET_FROM_DOTENV] = "dotenv",
                                          [SECRET_FROM_VAULT] = "vault"};
    const struct binding *binding = policy_binding(sandbox->policy, secret->name);

    buffer_printf(out, "%s from %s:%s to ", secret->name, sources[secret->from.source],
                  secret->from.location);
    for (const struct rule *host = binding->hosts.first; host; host = host->next)
        buffer_printf(out, "%s%s", host->text, host->next ? ", " : "");
    add_list(out, "; only ", binding->methods);
    add_list(out, "; paths ", binding->paths);
    add_list(out, "; in header ", binding->headers);
    add_list(out, "; in query ", binding->query_keys);
    add_list(out, "; in form field ", binding->form_keys);
    add_list(out, "; signs for ", binding->aws_services);
    add_list(out, " in ", binding->aws_regions);
    if (binding->in_path)
        buffer_printf(out, "; in the path");
    if (binding->inject_header)
        buffer_printf(out, "; always set as %s", binding->inject_header);
    if (binding->exclusive)
        buffer_printf(out, "; no other credential passes");
    if (secret->ttl_s)
        buffer_printf(out, "; for %u s", secret->ttl_s);
}

static bool may_write(const struct rule *rule)
{
    return rule_has_method(rule, "POST") || rule_has_method(rule, "PUT") ||
           rule_has_method(rule, "PATCH") || rule_has_method(rule, "DELETE");
}

/* The host itself, or the API that forges keep beside it. */
static bool reaches_forge(const struct rule *rule, const struct rule *git)
{
    CLEANUP(buffer_free) struct buffer api_name = {0};
    struct rule api = *git;

    buffer_printf(&api_name, "api.%s", git->name);
    api.name = buffer_text(&api_name);
    return rule_hosts_overlap(rule, git) || rule_hosts_overlap(rule, &api);
}

static void warn_of_unreached_passthrough(const struct policy *policy, size_t full,
                                          struct buffer *out)
{
    for (const struct rule *host = policy->passthrough.first; host && out->len < full;
         host = host->next) {
        const struct rule *rule = policy->allow.first;

        while (rule && !rules_overlap(rule, host))
            rule = rule->next;
        if (!rule)
            buffer_printf(out,
                          "  warning: '%s' is under 'passthrough', which allows nothing by itself; "
                          "add it to 'allow' too\n",
                          host->text);
    }
}

static void add_warnings(const struct policy *policy, struct buffer *out)
{
    /* Each pair of rules can give a warning, so their total size is capped. */
    size_t full = out->len + WARNINGS_SIZE_MAX;

    for (const struct rule *git = policy->allow.first; git && out->len < full; git = git->next)
        for (const struct rule *rule = policy->allow.first; rule && git->repository;
             rule = rule->next)
            if (!rule->repository && rule->node != git->node && may_write(rule) &&
                reaches_forge(rule, git))
                buffer_printf(out,
                              "  warning: '%s' lets the API write around '%s'; give it "
                              "'methods: [GET, HEAD]'\n",
                              rule->text, git->text);
    for (const struct rule *block = policy->block.first; block && out->len < full;
         block = block->next) {
        for (const struct rule *rule = policy->allow.first; rule; rule = rule->next) {
            bool undone = !rule->is_from_preset;

            for (size_t i = 0; undone && i < rule->service_count; i++)
                undone = rule_covers(block, rule, &rule->services[i]);
            if (undone)
                buffer_printf(out, "  warning: '%s' allows nothing, since '%s' blocks it all\n",
                              rule->text, block->text);
        }
    }
    if (!policy->observe)
        warn_of_unreached_passthrough(policy, full, out);
}

static void describe_volume(const struct volume *volume, struct buffer *out)
{
    const char *verb = volume->is_read_only ? "may read"
                       : volume->is_private ? "may change a private copy of"
                                            : "may change";

    buffer_printf(out, "  %s %s as %s%s\n", verb, volume->source, volume->target,
                  volume->is_implied ? "  (a linked worktree's repository)" : "");
}

static void describe_machine(const struct machine_spec *machine, struct buffer *out)
{
    for (size_t i = 0; i < machine->setup_count; i++)
        if (!machine->setup[i].own_rules)
            buffer_printf(
                out, "  runs its setup first, under these rules and without secrets or volumes\n");
    for (size_t i = 0; i < machine->volume_count; i++)
        describe_volume(&machine->volumes[i], out);
    TEXTS_FOREACH (target, machine->tmpfs_targets)
        buffer_printf(out, "  keeps %s in its memory\n", target);
    for (size_t i = 0; i < machine->port_count; i++)
        buffer_printf(out, "  serves its port %u on %s\n", machine->ports[i].guest_port,
                      endpoint_text(machine->ports[i].host).text);
}

void describe_sandbox(const struct sandbox *sandbox, struct buffer *out)
{
    const struct policy *policy = sandbox->policy;

    buffer_printf(out, "%s\n", sandbox->name);
    if (sandbox->agent)
        buffer_printf(out, "  runs %s %s\n", sandbox->agent->title, sandbox->agent->version);
    if (policy->observe)
        buffer_printf(out,
                      "  observes: public hosts that no rule allows are let through, and logged\n");
    else if (!policy->allow.first)
        buffer_printf(out, "  may reach nothing\n");
    describe_rules("may reach", &policy->allow, out);
    describe_rules("never reaches", &policy->block, out);
    describe_rules("keeps its own TLS with", &policy->passthrough, out);
    if (policy->inspection == INSPECT_NEEDED)
        buffer_printf(out, "  has TLS opened only for secrets, rules about requests and limits\n");
    if (sandbox->secret_count)
        buffer_printf(out, "  sends\n");
    for (size_t i = 0; i < sandbox->secret_count; i++) {
        buffer_printf(out, "    ");
        describe_secret(sandbox, &sandbox->secrets[i], out);
        buffer_printf(out, "\n");
    }
    TEXTS_FOREACH (name, sandbox->logins) {
        buffer_printf(out, "  uses the login ");
        describe_login(sandbox, name, out);
        buffer_printf(out, "\n");
    }
    TEXTS_FOREACH (path, sandbox->expose)
        buffer_printf(out, "  is not kept from %s\n", path);
    TEXTS_FOREACH (pattern, sandbox->expose_patterns)
        buffer_printf(out, "  is not kept from what matches %s\n", pattern);
    TEXTS_FOREACH (name, sandbox->expose_variables)
        buffer_printf(out, "  gets the real value of $%s\n", name);
    describe_machine(&sandbox->machine, out);
    describe_limits("  is limited to ", &policy->limits, out);
    buffer_printf(out, "\n");
    TEXTS_FOREACH (warning, sandbox->warnings)
        buffer_printf(out, "  warning: %s\n", warning);
    TEXTS_FOREACH (warning, sandbox->machine.warnings)
        buffer_printf(out, "  warning: %s\n", warning);
    add_warnings(policy, out);
}
