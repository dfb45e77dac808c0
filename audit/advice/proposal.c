#include "audit/advice/proposal.h"

#include "base/text.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/values.h"
#include "policy/files/widening.h"

struct line {
    const char *rule;
    json_int_t connections;
};

/* A list of YAML, with each item once. */
struct listing {
    struct table items;
    struct buffer text;
    struct buffer json;
};

static void listing_free(struct listing *listing)
{
    table_forget(&listing->items);
    buffer_free(&listing->text);
    buffer_free(&listing->json);
}

static void list_text(struct listing *listing, const char *item, const char *comment)
{
    if (table_get(&listing->items, span_of(item)))
        return;
    listing->text.failed |= result_failed(table_put(&listing->items, span_of(item), listing));
    buffer_printf(&listing->text, "        - %s%s%s\n", item, *comment ? "  # " : "", comment);
    buffer_printf(&listing->json, "%s, ", item);
}

static void list_node(struct listing *listing, const struct node *node, const char *comment)
{
    CLEANUP(buffer_free) struct buffer item = {0};

    node_print_json(&item, node);
    listing->text.failed |= item.failed;
    list_text(listing, buffer_text(&item), comment);
}

static const struct policy *policy_of(const struct place *place)
{
    return place->bound->sandbox.policy;
}

static bool has_limits(const struct rule *rule)
{
    const struct limits *limits = &rule->limits;

    return limits->upload || limits->tokens || limits->requests || limits->connections ||
           limits->names;
}

/* It also restricts what other rules allow at its host. */
static bool binds_others(const struct rule *rule)
{
    return rule->repository || has_limits(rule);
}

static bool applies(const struct rule *rule, const struct destination *destination)
{
    return rule_service(rule, destination->port, destination->udp);
}

bool place_is_unrestricted(const struct place *place)
{
    bool has_plain_rule = place->is_observed;

    RULES_FOREACH (rule, &policy_of(place)->allow, &place->destination) {
        if (!applies(rule, &place->destination))
            continue;
        if (binds_others(rule))
            return false;
        has_plain_rule |= !rule_is_about_requests(rule);
    }
    return has_plain_rule;
}

static bool may_be_private(const struct place *place)
{
    RULES_FOREACH (rule, &policy_of(place)->allow, &place->destination)
        if (rule->is_private && applies(rule, &place->destination))
            return place->is_private;
    return false;
}

/* A bare name stands for TLS on 443 and HTTP on 80. */
static bool may_be_bare(const struct place *place)
{
    struct service web[] = {{PORT_HTTPS, PORT_HTTPS, PROTOCOL_TLS},
                            {PORT_HTTP, PORT_HTTP, PROTOCOL_HTTP}};
    struct rule rule = {.kind = HOST_EXACT,
                        .name = place->destination.name,
                        .services = web,
                        .service_count = COUNT_OF(web),
                        .is_private = may_be_private(place)};
    struct policy alone = {0};

    return !place->passed || (rule_was_allowed(policy_of(place), &alone, &rule) &&
                              !rule_lifts_restriction(policy_of(place), &alone, &rule));
}

static void add_target(const struct place *place, enum protocol protocol, bool may_shorten,
                       struct buffer *out)
{
    const struct destination *destination = &place->destination;
    bool is_web_port = destination->port == PORT_HTTPS || destination->port == PORT_HTTP;
    bool is_usual = destination->port == (protocol == PROTOCOL_TLS ? PORT_HTTPS : PORT_HTTP) &&
                    (protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP);
    bool is_ordinary_name = destination->name[0] && strcmp(destination->name, HOST_INTERNAL) != 0;
    const char *scheme = protocol == PROTOCOL_TLS    ? "https://"
                         : protocol == PROTOCOL_HTTP ? "http://"
                         : protocol == PROTOCOL_UDP  ? "udp://"
                         : is_web_port               ? "tcp://"
                                                     : "";

    if (is_usual && (!is_ordinary_name || (may_shorten && may_be_bare(place))))
        scheme = "";
    buffer_printf(out, "%s", scheme);
    text_as_host(out, destination_host(destination).text);
    if (destination->port && !(is_usual && is_ordinary_name))
        buffer_printf(out, ":%u", destination->port);
}

static enum protocol protocol_at(const struct place *place)
{
    const struct destination *destination = &place->destination;
    enum protocol decided = policy_decide_connection(policy_of(place), destination).protocol;

    if (!destination->port)
        return PROTOCOL_NONE;
    if (decided != PROTOCOL_NONE && place->passed)
        return decided;
    return destination->udp                  ? PROTOCOL_UDP
           : destination->port == PORT_HTTPS ? PROTOCOL_TLS
           : destination->port == PORT_HTTP  ? PROTOCOL_HTTP
                                             : PROTOCOL_TCP;
}

const char *place_rule(const struct place *place, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer target = {0};

    add_target(place, protocol_at(place), true, &target);
    arena->failed |= target.failed;
    return arena_printf(arena, may_be_private(place) ? "{host: \"%s\", private: true}" : "\"%s\"",
                        buffer_text(&target));
}

static void add_words(const char *key, const char *const *words, struct buffer *out)
{
    const char *before = "";

    if (!words)
        return;
    buffer_printf(out, ", %s: [", key);
    TEXTS_FOREACH (word, words) {
        buffer_printf(out, "%s", before);
        node_print_json(out, &(struct node){NODE_TEXT, word});
        before = ", ";
    }
    buffer_printf(out, "]");
}

/* A wildcard's methods and paths, for one of its hosts. */
static const char *narrowed_rule(const struct place *place, const struct rule *rule,
                                 struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_printf(&text, "{host: \"");
    add_target(place, rule_tcp_service(rule, place->destination.port)->protocol, false, &text);
    buffer_printf(&text, "\"");
    add_words("methods", rule->methods, &text);
    add_words("paths", rule->paths, &text);
    if (rule->body_max)
        buffer_printf(&text, ", body: %s", number_text(rule->body_max).text);
    buffer_printf(&text, rule->is_private && place->is_private ? ", private: true}" : "}");
    arena->failed |= text.failed;
    return arena_printf(arena, "%s", buffer_text(&text));
}

static void add_line(struct proposal *proposal, const char *rule, const struct place *place)
{
    struct line *line = table_get(&proposal->lines, span_of(rule));

    if (!line && (line = arena_alloc(&proposal->arena, sizeof *line))) {
        line->rule = rule;
        proposal->arena.failed |= result_failed(table_put(&proposal->lines, span_of(rule), line));
    }
    if (line)
        line->connections += place->passed;
}

bool proposal_has_line(const struct proposal *proposal, const char *rule)
{
    return table_get(&proposal->lines, span_of(rule));
}

static struct span identity_of(const struct rule *rule)
{
    return span_bytes(&rule->node, sizeof(const struct node *));
}

/* False if it was carried already. */
static bool carry(struct proposal *proposal, const struct rule *rule)
{
    if (table_get(&proposal->carried, identity_of(rule)))
        return false;
    proposal->arena.failed |=
        result_failed(table_put(&proposal->carried, identity_of(rule), proposal));
    return !proposal->arena.failed;
}

static void allow_as_before(struct proposal *proposal, const struct place *place)
{
    const struct destination *destination = &place->destination;
    bool has_shared_limits = false;
    bool needs_line = false;

    /* A line for the host would take its traffic out of a wildcard's budget. */
    RULES_FOREACH (rule, &policy_of(place)->allow, destination)
        has_shared_limits |=
            applies(rule, destination) && has_limits(rule) && rule->kind != HOST_EXACT;
    RULES_FOREACH (rule, &policy_of(place)->allow, destination) {
        if (!applies(rule, destination))
            continue;

        bool is_free = !has_shared_limits && !binds_others(rule) && !rule->is_from_preset;

        if (is_free && !rule_is_about_requests(rule))
            needs_line = true;
        else if (is_free && rule_is_wildcard(rule) && !destination->udp)
            add_line(proposal, narrowed_rule(place, rule, &proposal->arena), place);
        else
            carry(proposal, rule);
    }
    if (needs_line)
        add_line(proposal, place_rule(place, &proposal->arena), place);
}

bool proposal_allow(struct proposal *proposal, const struct place *place)
{
    if (!decision_passes(policy_decide_connection(policy_of(place), &place->destination)))
        return false;

    struct place now = *place;

    now.is_observed &= policy_of(place)->observe;
    if (place_is_unrestricted(&now) || !rules_find(&policy_of(place)->allow, &place->destination))
        add_line(proposal, place_rule(&now, &proposal->arena), &now);
    else
        allow_as_before(proposal, &now);
    if (!place->is_private || may_be_private(place))
        return true;

    /* An address rule let the name lead there. */
    struct place address = {
        {.address = place->address, .port = place->destination.port, .udp = place->destination.udp},
        place->bound,
        place->passed};

    proposal_allow(proposal, &address);
    return true;
}

void proposal_use_secret(struct proposal *proposal, const char *name, const struct bound *bound)
{
    if (secret_node(&bound->sandbox, name))
        proposal->arena.failed |=
            result_failed(table_put(&proposal->used_secrets, span_of(name), (void *)bound));
}

/* A wildcard or preset that is carried brings the rules that restrict it. */
static void carry_restrictions(struct proposal *proposal, const struct rules *rules)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const struct rule *strict = rules->first; strict; strict = strict->next)
            for (const struct rule *rule = binds_others(strict) ? rules->first : NULL; rule;
                 rule = rule->next)
                if (rules_overlap(strict, rule) && table_get(&proposal->carried, identity_of(rule)))
                    has_grown |= carry(proposal, strict);
    }
}

static void list_line(void *value, void *context)
{
    const struct line *line = value;
    CLEANUP(buffer_free) struct buffer comment = {0};

    buffer_printf(&comment, "%lld connection%s", line->connections,
                  line->connections == 1 ? "" : "s");
    list_text(context, line->rule, buffer_text(&comment));
}

/* Carried rules come first and keep their order, since the first that matches is charged. */
static void list_allowed(struct proposal *proposal, struct listing *allow)
{
    for (const struct bound *bound = proposal->bounds->first; bound; bound = bound->next) {
        const struct rules *rules = &bound->sandbox.policy->allow;

        carry_restrictions(proposal, rules);
        for (const struct rule *rule = rules->first; rule; rule = rule->next)
            if (table_get(&proposal->carried, identity_of(rule)))
                list_node(allow, rule->node, "as in the run");
    }
    TEXTS_FOREACH (preset, proposal->presets)
        list_text(allow, arena_printf(&proposal->arena, "\"%s\"", preset),
                  "'keyweir check' shows its hosts and methods");
    table_each(&proposal->lines, list_line, allow);
}

/* Notes whether any of the rules leads to the secret's hosts, and whether all such were allowed. */
static bool reaches_hosts(const struct policy *proposed, const struct binding *binding,
                          const struct bound *bound, bool *is_within)
{
    bool reaches = false;

    for (const struct rule *rule = proposed->allow.first; rule; rule = rule->next) {
        for (const struct rule *host = binding->hosts.first; host; host = host->next) {
            if (!rules_overlap(rule, host))
                continue;
            reaches = true;
            *is_within = *is_within && rule_was_allowed(bound->sandbox.policy, proposed, rule);
        }
    }
    return reaches;
}

/* A secret that was not used stays if it is exclusive, since it keeps other keys from its hosts. */
static void add_secrets(struct proposal *proposal, const struct bound *bound,
                        const struct policy *proposed, const char ***added, struct buffer *out)
{
    const struct node *last = NULL;

    for (const struct binding *binding = bound->sandbox.policy->bindings; binding;
         binding = binding->next) {
        const struct bound *user = table_get(&proposal->used_secrets, span_of(binding->name));
        const struct node *node = secret_node(&bound->sandbox, binding->name);
        bool is_within = true;

        if (node == last || (user ? user != bound : !binding->exclusive) ||
            texts_contain(*added, span_of(binding->name)) ||
            !reaches_hosts(proposed, binding, bound, &is_within))
            continue;
        texts_add(&proposal->arena, added, binding->name);
        is_within |= proposal->bounds->count == 1;
        buffer_printf(out, is_within ? "      - " : "      # - ");
        node_print_json(out, last = node);
        buffer_printf(out, "%s\n",
                      !is_within ? "  # another run's rules would let it do more"
                      : user     ? ""
                                 : "  # not used, but it keeps other keys from its hosts");
    }
}

static struct result print_secrets(struct proposal *proposal, struct listing *allow,
                                   struct buffer *out, struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox proposed = {0};
    CLEANUP(buffer_free) struct buffer secrets = {0};
    const char **added = NULL;
    const char *rules =
        arena_printf(&proposal->arena, "network: {allow: [%s]}", buffer_text(&allow->json));

    TRY(sandbox_load_rules(span_of(rules), proposal->bounds->config, &proposed, err));
    for (const struct bound *bound = proposal->bounds->first; bound; bound = bound->next)
        add_secrets(proposal, bound, proposed.policy, &added, &secrets);
    if (secrets.len)
        buffer_printf(out, "    secrets:\n%s", buffer_text(&secrets));
    return secrets.failed ? error_no_memory(err) : RESULT_OK;
}

static const struct node *network_key(const struct bound *bound, const char *key)
{
    return node_get(node_get(bound->sandbox.node, "network"), key);
}

static double limit_named(const struct bound *bound, const char *key)
{
    const struct limits *limits = &bound->sandbox.policy->limits;

    if (strcmp(key, "requests") == 0)
        return (double)limits->requests / limits->requests_period_s;
    if (strcmp(key, "upload") == 0)
        return (double)limits->upload;
    if (strcmp(key, "tokens") == 0)
        return limits->tokens;
    return strcmp(key, "names") == 0 ? limits->names : limits->connections;
}

/* Of each, the lowest that any run had. */
static void print_limits(const struct bounds *bounds, struct buffer *out)
{
    static const char *const keys[] = {"upload",      "requests", "tokens",
                                       "connections", "names",    NULL};
    const char *heading = "      limits:\n";

    TEXTS_FOREACH (key, keys) {
        const struct bound *lowest = NULL;

        for (const struct bound *bound = bounds->first; bound; bound = bound->next)
            if (node_is_set(node_get(network_key(bound, "limits"), key)) &&
                (!lowest || limit_named(bound, key) < limit_named(lowest, key)))
                lowest = bound;
        if (!lowest)
            continue;
        buffer_printf(out, "%s        %s: ", heading, key);
        node_print_json(out, node_get(network_key(lowest, "limits"), key));
        buffer_printf(out, "\n");
        heading = "";
    }
}

/* These loosen, so they are kept only if all runs had one policy. */
static void print_tls_keys(const struct bounds *bounds, struct buffer *out)
{
    static const char *const keys[] = {"inspect", "passthrough", NULL};

    TEXTS_FOREACH (key, bounds->count == 1 ? keys : NULL) {
        if (!node_first(network_key(bounds->first, key)))
            continue;
        buffer_printf(out, "      %s: ", key);
        node_print_json(out, network_key(bounds->first, key));
        buffer_printf(out, "\n");
    }
}

struct result proposal_print(struct proposal *proposal, struct span comments, struct buffer *out,
                             struct error *err)
{
    CLEANUP(listing_free) struct listing allow = {0};
    CLEANUP(listing_free) struct listing block = {0};

    list_allowed(proposal, &allow);
    for (const struct bound *bound = proposal->bounds->first; bound; bound = bound->next)
        for (const struct rule *rule = bound->sandbox.policy->block.first; rule; rule = rule->next)
            list_node(&block, rule->node, "");
    TRY(print_secrets(proposal, &allow, out, err));
    buffer_printf(out, "    network:\n      allow:%s\n%s%.*s", allow.text.len ? "" : " []",
                  buffer_text(&allow.text), SPAN_FORMAT(comments));
    if (block.text.len)
        buffer_printf(out, "      block:\n%s", buffer_text(&block.text));
    print_limits(proposal->bounds, out);
    print_tls_keys(proposal->bounds, out);
    return out->failed || allow.text.failed || allow.json.failed || block.text.failed ||
                   proposal->arena.failed
               ? error_no_memory(err)
               : RESULT_OK;
}

void proposal_free(struct proposal *proposal)
{
    table_forget(&proposal->carried);
    table_forget(&proposal->lines);
    table_forget(&proposal->used_secrets);
    arena_free(&proposal->arena);
}
