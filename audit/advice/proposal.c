/* Chooses the rules, secrets and limits of a suggested Sandboxfile, and prints them. */
#include "audit/advice/proposal.h"

#include "base/text.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/values.h"
#include "policy/files/widening.h"
#include "policy/login.h"

struct proposed_rule {
    const char *rule;
    json_int_t connections;
};

/* A YAML list without duplicates, in block style and as JSON. */
struct yaml_list {
    struct table items;
    struct buffer text;
    struct buffer json;
};

static void yaml_list_free(struct yaml_list *list)
{
    table_forget(&list->items);
    buffer_free(&list->text);
    buffer_free(&list->json);
}

static void list_text(struct yaml_list *list, const char *item, const char *comment)
{
    if (table_get(&list->items, span_of(item)))
        return;
    list->text.failed |= result_failed(table_put(&list->items, span_of(item), list));
    buffer_printf(&list->text, "        - %s%s%s\n", item, *comment ? "  # " : "", comment);
    buffer_printf(&list->json, "%s, ", item);
}

static void list_node(struct yaml_list *list, const struct node *node, const char *comment)
{
    CLEANUP(buffer_free) struct buffer item = {0};

    node_print_json(&item, node);
    list->text.failed |= item.failed;
    list_text(list, buffer_text(&item), comment);
}

static const struct policy *policy_of(const struct host_use *use)
{
    return use->run_policy->sandbox.policy;
}

static bool has_limits(const struct rule *rule)
{
    const struct limits *limits = &rule->limits;

    return limits->upload || limits->tokens || limits->requests || limits->connections ||
           limits->names;
}

/* A git rule or a limit also restricts what other rules allow at the same host. */
static bool restricts_other_rules(const struct rule *rule)
{
    return rule->repository || has_limits(rule);
}

static bool applies(const struct rule *rule, const struct destination *destination)
{
    return rule_service(rule, destination->port, destination->udp);
}

bool host_use_is_unrestricted(const struct host_use *use)
{
    bool has_plain_rule = use->is_observed;

    RULES_FOREACH (rule, &policy_of(use)->allow, &use->destination) {
        if (!applies(rule, &use->destination))
            continue;
        if (restricts_other_rules(rule))
            return false;
        has_plain_rule |= !rule_is_about_requests(rule);
    }
    return has_plain_rule;
}

static bool may_be_private(const struct host_use *use)
{
    RULES_FOREACH (rule, &policy_of(use)->allow, &use->destination)
        if (rule->is_private && applies(rule, &use->destination))
            return use->is_private;
    return false;
}

/* A bare name stands for TLS on 443 and HTTP on 80. */
static bool may_be_bare(const struct host_use *use)
{
    struct service web[] = {
        {.first_port = PORT_HTTPS, .last_port = PORT_HTTPS, .protocol = PROTOCOL_TLS},
        {.first_port = PORT_HTTP, .last_port = PORT_HTTP, .protocol = PROTOCOL_HTTP}};
    struct rule rule = {.kind = HOST_EXACT,
                        .name = use->destination.name,
                        .services = web,
                        .service_count = COUNT_OF(web),
                        .is_private = may_be_private(use)};
    struct policy empty = {0};

    return !use->connections || (rule_was_allowed(policy_of(use), &empty, &rule) &&
                                 !rule_lifts_restriction(policy_of(use), &empty, &rule));
}

enum target_form {
    TARGET_WITH_SCHEME,
    TARGET_SHORTEST, /* a bare name, if that allows no more than the run's policy */
};

static void add_target(const struct host_use *use, enum protocol protocol, enum target_form form,
                       struct buffer *out)
{
    const struct destination *destination = &use->destination;
    bool is_web_port = destination->port == PORT_HTTPS || destination->port == PORT_HTTP;
    bool is_usual = destination->port == (protocol == PROTOCOL_TLS ? PORT_HTTPS : PORT_HTTP) &&
                    (protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP);
    bool is_ordinary_name = destination->name[0] && strcmp(destination->name, HOST_INTERNAL) != 0;
    const char *scheme = protocol == PROTOCOL_TLS    ? "https://"
                         : protocol == PROTOCOL_HTTP ? "http://"
                         : protocol == PROTOCOL_UDP  ? "udp://"
                         : is_web_port               ? "tcp://"
                                                     : "";

    if (is_usual && (!is_ordinary_name || (form == TARGET_SHORTEST && may_be_bare(use))))
        scheme = "";
    buffer_printf(out, "%s", scheme);
    text_as_host(out, destination_host(destination).text);
    if (destination->port && !(is_usual && is_ordinary_name))
        buffer_printf(out, ":%u", destination->port);
}

static enum protocol protocol_at(const struct host_use *use)
{
    const struct destination *destination = &use->destination;
    enum protocol decided = policy_decide_connection(policy_of(use), destination).protocol;

    if (!destination->port)
        return PROTOCOL_NONE;
    if (decided != PROTOCOL_NONE && use->connections)
        return decided;
    return destination->udp                  ? PROTOCOL_UDP
           : destination->port == PORT_HTTPS ? PROTOCOL_TLS
           : destination->port == PORT_HTTP  ? PROTOCOL_HTTP
                                             : PROTOCOL_TCP;
}

const char *host_use_rule(const struct host_use *use, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer target = {0};

    add_target(use, protocol_at(use), TARGET_SHORTEST, &target);
    arena->failed |= target.failed;
    return arena_printf(arena, may_be_private(use) ? "{host: \"%s\", private: true}" : "\"%s\"",
                        buffer_text(&target));
}

static const struct rule *rule_for_name(const struct host_use *use)
{
    RULES_FOREACH (rule, &policy_of(use)->allow, &use->destination)
        return rule;
    return NULL;
}

static const char *scheme_of(const struct rule *rule)
{
    static const char *const schemes[] = {[PROTOCOL_TLS] = "https://",
                                          [PROTOCOL_HTTP] = "http://",
                                          [PROTOCOL_TCP] = "tcp://",
                                          [PROTOCOL_UDP] = "udp://"};

    /* Only a rule without a scheme has several protocols. */
    for (size_t i = 1; i < rule->service_count; i++)
        if (rule->services[i].protocol != rule->services[0].protocol)
            return "";
    return schemes[rule->services[0].protocol];
}

const char *host_use_private_rule(const struct host_use *use, bool *has_ports, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct rule *rule = use->destination.port ? NULL : rule_for_name(use);

    *has_ports = rule || use->destination.port;
    buffer_printf(&text, "{host: \"%s", rule ? scheme_of(rule) : "");
    add_target(use, protocol_at(use), TARGET_SHORTEST, &text);
    buffer_printf(&text, "\"");
    for (size_t i = 0; rule && i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];

        buffer_printf(&text, "%s%u", i ? ", " : ", ports: [", service->first_port);
        if (service->last_port != service->first_port)
            buffer_printf(&text, "-%u", service->last_port);
    }
    arena->failed |= text.failed;
    return arena_printf(arena, "%s%s, private: true}", buffer_text(&text), rule ? "]" : "");
}

static void add_text_list(const char *key, const char *const *words, struct buffer *out)
{
    const char *before = "";

    if (!words)
        return;
    buffer_printf(out, ", %s: [", key);
    TEXTS_FOREACH (word, words) {
        buffer_printf(out, "%s", before);
        node_print_json(out, &(struct node){.kind = NODE_TEXT, .text = word});
        before = ", ";
    }
    buffer_printf(out, "]");
}

/* A rule for one host, with the methods and paths of the wildcard that matched it. */
static const char *narrowed_rule(const struct host_use *use, const struct rule *rule,
                                 struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_printf(&text, "{host: \"");
    add_target(use, rule_tcp_service(rule, use->destination.port)->protocol, TARGET_WITH_SCHEME,
               &text);
    buffer_printf(&text, "\"");
    add_text_list("methods", rule->methods, &text);
    add_text_list("paths", rule->paths, &text);
    if (rule->body_max)
        buffer_printf(&text, ", body: %s", number_text(rule->body_max).text);
    buffer_printf(&text, rule->is_private && use->is_private ? ", private: true}" : "}");
    arena->failed |= text.failed;
    return arena_printf(arena, "%s", buffer_text(&text));
}

static void add_line(struct proposal *proposal, const char *rule, const struct host_use *use)
{
    struct proposed_rule *line = table_get(&proposal->lines, span_of(rule));

    if (!line && (line = arena_alloc(&proposal->arena, sizeof *line))) {
        line->rule = rule;
        proposal->arena.failed |= result_failed(table_put(&proposal->lines, span_of(rule), line));
    }
    if (line)
        line->connections += use->connections;
}

bool proposal_has_line(const struct proposal *proposal, const char *rule)
{
    return table_get(&proposal->lines, span_of(rule));
}

static struct span key_of_rule(const struct rule *rule)
{
    return span_bytes(&rule->node, sizeof(const struct node *));
}

/* False if the rule was copied before. */
static bool copy_rule(struct proposal *proposal, const struct rule *rule)
{
    if (table_get(&proposal->copied, key_of_rule(rule)))
        return false;
    proposal->arena.failed |=
        result_failed(table_put(&proposal->copied, key_of_rule(rule), proposal));
    return !proposal->arena.failed;
}

static void allow_as_before(struct proposal *proposal, const struct host_use *use)
{
    const struct destination *destination = &use->destination;
    bool has_shared_limits = false;
    bool needs_line = false;

    /* A rule of its own would take the host's traffic out of the wildcard's limits. */
    RULES_FOREACH (rule, &policy_of(use)->allow, destination)
        has_shared_limits |=
            applies(rule, destination) && has_limits(rule) && rule->kind != HOST_EXACT;
    RULES_FOREACH (rule, &policy_of(use)->allow, destination) {
        if (!applies(rule, destination))
            continue;

        bool may_rewrite =
            !has_shared_limits && !restricts_other_rules(rule) && !rule->is_from_preset;

        if (may_rewrite && !rule_is_about_requests(rule))
            needs_line = true;
        else if (may_rewrite && rule_is_wildcard(rule) && !destination->udp)
            add_line(proposal, narrowed_rule(use, rule, &proposal->arena), use);
        else
            copy_rule(proposal, rule);
    }
    if (needs_line)
        add_line(proposal, host_use_rule(use, &proposal->arena), use);
}

bool proposal_allow(struct proposal *proposal, const struct host_use *use)
{
    if (!decision_passes(policy_decide_connection(policy_of(use), &use->destination)))
        return false;

    struct host_use now = *use;

    now.is_observed &= policy_of(use)->observe;
    if (host_use_is_unrestricted(&now) || !rules_find(&policy_of(use)->allow, &use->destination))
        add_line(proposal, host_use_rule(&now, &proposal->arena), &now);
    else
        allow_as_before(proposal, &now);
    if (!use->is_private || may_be_private(use))
        return true;

    /* A rule for the private address allowed the name, so that address needs a rule too. */
    struct host_use address = {.destination = {.address = use->address,
                                               .port = use->destination.port,
                                               .udp = use->destination.udp},
                               .run_policy = use->run_policy,
                               .connections = use->connections};

    proposal_allow(proposal, &address);
    return true;
}

void proposal_use_secret(struct proposal *proposal, const char *name,
                         const struct run_policy *run_policy)
{
    if (secret_node(&run_policy->sandbox, name))
        proposal->arena.failed |=
            result_failed(table_put(&proposal->used_secrets, span_of(name), (void *)run_policy));
}

/* When a wildcard or a preset is copied, so are the rules that restrict it. */
static void copy_restrictions(struct proposal *proposal, const struct rules *rules)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const struct rule *strict = rules->first; strict; strict = strict->next)
            for (const struct rule *rule = restricts_other_rules(strict) ? rules->first : NULL;
                 rule; rule = rule->next)
                if (rules_overlap(strict, rule) && table_get(&proposal->copied, key_of_rule(rule)))
                    has_grown |= copy_rule(proposal, strict);
    }
}

static void list_line(void *value, void *context)
{
    const struct proposed_rule *line = value;
    CLEANUP(buffer_free) struct buffer comment = {0};

    buffer_printf(&comment, "%lld connection%s", line->connections,
                  line->connections == 1 ? "" : "s");
    list_text(context, line->rule, buffer_text(&comment));
}

/* Copied rules come first and keep their order, because traffic counts against the first rule
 * that matches. */
static void list_allowed(struct proposal *proposal, struct yaml_list *allow)
{
    for (const struct run_policy *run_policy = proposal->policies->first; run_policy;
         run_policy = run_policy->next) {
        const struct rules *rules = &run_policy->sandbox.policy->allow;

        copy_restrictions(proposal, rules);
        for (const struct rule *rule = rules->first; rule; rule = rule->next)
            if (table_get(&proposal->copied, key_of_rule(rule)))
                list_node(allow, rule->node, "as in the run");
    }
    TEXTS_FOREACH (preset, proposal->presets)
        list_text(allow, arena_printf(&proposal->arena, "\"%s\"", preset),
                  "'keyweir check' shows its hosts and methods");
    table_each(&proposal->lines, list_line, allow);
}

/* Returns whether a proposed rule reaches one of the secret's hosts. Clears `is_within` if the
 * run's policy did not allow such a rule. */
static bool reaches_hosts(const struct policy *proposed, const struct binding *binding,
                          const struct run_policy *run_policy, bool *is_within)
{
    bool reaches = false;

    for (const struct rule *rule = proposed->allow.first; rule; rule = rule->next) {
        for (const struct rule *host = binding->hosts.first; host; host = host->next) {
            if (!rules_overlap(rule, host))
                continue;
            reaches = true;
            *is_within = *is_within && rule_was_allowed(run_policy->sandbox.policy, proposed, rule);
        }
    }
    return reaches;
}

/* An unused secret stays if it is exclusive, because it then keeps other keys from its hosts. */
static void add_secrets(struct proposal *proposal, const struct run_policy *run_policy,
                        const struct policy *proposed, const char ***added, struct buffer *out)
{
    const struct node *last = NULL;

    for (const struct binding *binding = run_policy->sandbox.policy->bindings; binding;
         binding = binding->next) {
        const struct run_policy *used_under =
            table_get(&proposal->used_secrets, span_of(binding->name));
        const struct node *node = secret_node(&run_policy->sandbox, binding->name);
        bool is_within = true;

        if (node == last || login_of_token(binding->name).len ||
            (used_under ? used_under != run_policy : !binding->exclusive) ||
            texts_contain(*added, span_of(binding->name)) ||
            !reaches_hosts(proposed, binding, run_policy, &is_within))
            continue;
        texts_add(&proposal->arena, added, binding->name);
        is_within |= proposal->policies->count == 1;
        buffer_printf(out, is_within ? "      - " : "      # - ");
        node_print_json(out, last = node);
        buffer_printf(out, "%s\n",
                      !is_within   ? "  # another run's rules would let it do more"
                      : used_under ? ""
                                   : "  # not used, but it keeps other keys from its hosts");
    }
}

/* A login stays if its agent used it, and the proposed rules also let it be refreshed. */
static void print_logins(struct proposal *proposal, const struct policy *proposed,
                         struct buffer *out)
{
    const char **added = NULL;

    for (const struct run_policy *run_policy = proposal->policies->first; run_policy;
         run_policy = run_policy->next)
        TEXTS_FOREACH (name, run_policy->sandbox.logins) {
            const struct binding *refresh =
                policy_binding(run_policy->sandbox.policy, token_name(name, TOKEN_REFRESH).text);
            bool is_within = true;

            if (texts_contain(added, span_of(name)) ||
                !table_get(&proposal->used_secrets, span_of(token_name(name, TOKEN_ACCESS).text)))
                continue;
            buffer_printf(out, "%s", added ? "" : "    logins:\n");
            texts_add(&proposal->arena, &added, name);
            if (reaches_hosts(proposed, refresh, run_policy, &is_within))
                buffer_printf(out, "      - %s\n", name);
            else
                buffer_printf(out, "      # - %s  # first allow %s, where it is refreshed\n", name,
                              refresh->hosts.first->text);
        }
}

static struct result print_secrets(struct proposal *proposal, struct yaml_list *allow,
                                   struct buffer *out, struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox proposed = {0};
    CLEANUP(buffer_free) struct buffer secrets = {0};
    const char **added = NULL;
    const char *rules =
        arena_printf(&proposal->arena, "network: {allow: [%s]}", buffer_text(&allow->json));

    TRY(sandbox_load_rules(span_of(rules), proposal->policies->config, &proposed, err));
    for (const struct run_policy *run_policy = proposal->policies->first; run_policy;
         run_policy = run_policy->next)
        add_secrets(proposal, run_policy, proposed.policy, &added, &secrets);
    if (secrets.len)
        buffer_printf(out, "    secrets:\n%s", buffer_text(&secrets));
    print_logins(proposal, proposed.policy, out);
    return secrets.failed ? error_no_memory(err) : RESULT_OK;
}

static const struct node *network_key(const struct run_policy *run_policy, const char *key)
{
    return node_get(node_get(run_policy->sandbox.node, "network"), key);
}

static double limit_named(const struct run_policy *run_policy, const char *key)
{
    const struct limits *limits = &run_policy->sandbox.policy->limits;

    if (strcmp(key, "requests") == 0)
        return (double)limits->requests / limits->requests_period_s;
    if (strcmp(key, "upload") == 0)
        return (double)limits->upload;
    if (strcmp(key, "tokens") == 0)
        return limits->tokens;
    return strcmp(key, "names") == 0 ? limits->names : limits->connections;
}

/* For each kind of limit, prints the lowest that any run had. */
static void print_limits(const struct run_policies *policies, struct buffer *out)
{
    static const char *const keys[] = {"upload",      "requests", "tokens",
                                       "connections", "names",    NULL};
    const char *heading = "      limits:\n";

    TEXTS_FOREACH (key, keys) {
        const struct run_policy *lowest = NULL;

        for (const struct run_policy *run_policy = policies->first; run_policy;
             run_policy = run_policy->next)
            if (node_is_set(node_get(network_key(run_policy, "limits"), key)) &&
                (!lowest || limit_named(run_policy, key) < limit_named(lowest, key)))
                lowest = run_policy;
        if (!lowest)
            continue;
        buffer_printf(out, "%s        %s: ", heading, key);
        node_print_json(out, node_get(network_key(lowest, "limits"), key));
        buffer_printf(out, "\n");
        heading = "";
    }
}

/* These keys loosen a policy, so they are kept only if all runs had the same policy. */
static void print_tls_keys(const struct run_policies *policies, struct buffer *out)
{
    static const char *const keys[] = {"inspect", "passthrough", NULL};

    TEXTS_FOREACH (key, policies->count == 1 ? keys : NULL) {
        if (!node_first(network_key(policies->first, key)))
            continue;
        buffer_printf(out, "      %s: ", key);
        node_print_json(out, network_key(policies->first, key));
        buffer_printf(out, "\n");
    }
}

struct result proposal_print(struct proposal *proposal, struct span comments, struct buffer *out,
                             struct error *err)
{
    CLEANUP(yaml_list_free) struct yaml_list allow = {0};
    CLEANUP(yaml_list_free) struct yaml_list block = {0};

    list_allowed(proposal, &allow);
    for (const struct run_policy *run_policy = proposal->policies->first; run_policy;
         run_policy = run_policy->next)
        for (const struct rule *rule = run_policy->sandbox.policy->block.first; rule;
             rule = rule->next)
            list_node(&block, rule->node, "");
    TRY(print_secrets(proposal, &allow, out, err));
    buffer_printf(out, "    network:\n      allow:%s\n%s%.*s", allow.text.len ? "" : " []",
                  buffer_text(&allow.text), SPAN_FORMAT(comments));
    if (block.text.len)
        buffer_printf(out, "      block:\n%s", buffer_text(&block.text));
    print_limits(proposal->policies, out);
    print_tls_keys(proposal->policies, out);
    return out->failed || allow.text.failed || allow.json.failed || block.text.failed ||
                   proposal->arena.failed
               ? error_no_memory(err)
               : RESULT_OK;
}

void proposal_free(struct proposal *proposal)
{
    table_forget(&proposal->copied);
    table_forget(&proposal->lines);
    table_forget(&proposal->used_secrets);
    arena_free(&proposal->arena);
}
