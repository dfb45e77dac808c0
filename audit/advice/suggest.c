/* `keyweir suggest`: finds the hosts that the runs reached and the secrets that they used. */
#include "audit/advice/advice.h"
#include "audit/advice/attempt.h"
#include "audit/advice/presets.h"
#include "audit/advice/proposal.h"
#include "base/text.h"
#include "policy/compiled.h"
#include "policy/lookups.h"
#include "policy/ranges.h"

enum {
    HOSTS_MAX = 4096,
    USES_MAX = 16 * HOSTS_MAX,
    LEFT_OUT_SHOWN_MAX = 30,

    NAME_LEN_MAX = 63,
    SHOWN_TEXT_MAX = 200,
};

struct suggestion {
    struct arena arena;
    struct run_policies policies;
    struct proposal proposal;
    struct preset_choice presets;
    const char *name;
    struct table uses;
    struct table destinations; /* the same uses, by host and port alone */
    struct table suspects;     /* a finding's kind, by its host */
    struct table left_out;     /* the rules and requests that a comment lists as left out */
    size_t omission_count;
    struct buffer omissions;
    bool has_flood;
};

static void suggestion_free(struct suggestion *suggestion)
{
    presets_free(&suggestion->presets);
    table_forget(&suggestion->uses);
    table_forget(&suggestion->destinations);
    table_forget(&suggestion->suspects);
    table_forget(&suggestion->left_out);
    buffer_free(&suggestion->omissions);
    proposal_free(&suggestion->proposal);
    run_policies_free(&suggestion->policies);
    arena_free(&suggestion->arena);
}

static bool leads_to_private(const struct host_config *config, const struct entry *entry,
                             struct address *address)
{
    if (!entry_text(entry, "host") || !address_parse(span_of(entry_text(entry, "ip")), address))
        return false;
    for (size_t i = 0; i < config->public_range_count; i++)
        if (prefix_contains(config->public_ranges[i], *address))
            return false;
    return address_reach(*address) == REACH_PRIVATE;
}

/* Finds or adds the entry for a host and port. Leaves `use` NULL for a refusal once there are
 * many entries. */
static struct result find_use(struct suggestion *suggestion, const struct entry *entry,
                              const struct destination *destination, struct host_use **use,
                              struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    bool is_web =
        !destination->udp && (destination->port == PORT_HTTPS || destination->port == PORT_HTTP);
    const struct run_policy *run_policy;

    TRY(run_policies_find(&suggestion->policies, entry, &run_policy, err));
    buffer_printf(&key, "%s %u %d", destination_host(destination).text,
                  is_web ? 0 : destination->port, destination->udp);

    size_t destination_len = key.len;
    bool is_new = !table_get(&suggestion->destinations, buffer_span(&key));

    buffer_printf(&key, " %u %zu", destination->port, run_policy->number);
    if ((*use = table_get(&suggestion->uses, buffer_span(&key))))
        return RESULT_OK;
    /* Refusals must not crowd out what got through. */
    if (entry_has(entry, "verdict", "deny") && suggestion->uses.count >= HOSTS_MAX / 2)
        return RESULT_OK;
    if ((is_new && suggestion->destinations.count == HOSTS_MAX) ||
        suggestion->uses.count == USES_MAX)
        return error_usage(err,
                           "the log has over %d destinations; choose fewer, with --host or --since",
                           HOSTS_MAX);
    if (key.failed || !(*use = arena_alloc(&suggestion->arena, sizeof **use)) ||
        result_failed(table_put(&suggestion->uses, buffer_span(&key), *use)) ||
        result_failed(table_put(&suggestion->destinations,
                                span_first(buffer_span(&key), destination_len), *use)))
        return error_no_memory(err);
    **use = (struct host_use){.destination = *destination,
                              .run_policy = run_policy,
                              .presets = presets_within(&suggestion->presets, run_policy)};
    return RESULT_OK;
}

static void add_omission(struct suggestion *suggestion, const char *subject, const char *comment)
{
    if (table_get(&suggestion->left_out, span_of(subject)))
        return;
    if (suggestion->left_out.count < USES_MAX)
        suggestion->arena.failed |=
            result_failed(table_put(&suggestion->left_out, span_of(subject), suggestion));
    if (suggestion->omission_count++ < LEFT_OUT_SHOWN_MAX)
        buffer_printf(&suggestion->omissions, "        # %s\n", comment);
}

/* A request that was only observed gets a comment and no rule. A rule for the whole host would
 * undo the run's narrower rules. */
static void leave_out_request(struct suggestion *suggestion, const struct entry *entry,
                              const struct destination *destination)
{
    CLEANUP(buffer_free) struct buffer comment = {0};
    CLEANUP(buffer_free) struct buffer escaped = {0};
    struct span path = span_of(entry_text(entry, "path"));

    buffer_printf(&comment, "%.20s ", entry_text(entry, "method"));
    text_as_host(&comment, destination_host(destination).text);
    buffer_add(&comment, span_first(span_split(&path, '?'), SHOWN_TEXT_MAX));
    buffer_printf(&comment, " was only observed: ");
    buffer_add(&comment, span_first(span_of(entry_text(entry, "reason")), SHOWN_TEXT_MAX));
    text_as_ascii(&escaped, buffer_span(&comment));
    suggestion->arena.failed |= comment.failed || escaped.failed;
    add_omission(suggestion, buffer_text(&escaped), buffer_text(&escaped));
}

static struct result note_use(struct suggestion *suggestion, const struct entry *entry,
                              const struct destination *destination, struct error *err)
{
    struct host_use *use = NULL;
    struct address address;

    TRY(find_use(suggestion, entry, destination, &use, err));
    if (use && entry_reason(entry) == REASON_PRIVATE_NAME)
        use->lacked_private = true;
    if (!use || entry_has(entry, "verdict", "deny"))
        return RESULT_OK;
    use->connections += destination->port && entry_has(entry, "event", "connect");
    if (entry_has(entry, "verdict", "observe")) {
        if (!rules_find(&use->run_policy->sandbox.policy->allow, destination))
            use->is_observed = true;
        else if (entry_text(entry, "method"))
            leave_out_request(suggestion, entry, destination);
    }
    if (leads_to_private(suggestion->policies.config, entry, &address)) {
        use->is_private = true;
        use->address = address;
    }
    use->presets &= presets_allowing(&suggestion->presets, entry, destination);
    return RESULT_OK;
}

static struct result note_secrets(struct suggestion *suggestion, const struct entry *entry,
                                  struct error *err)
{
    const struct run_policy *run_policy;
    size_t index;
    json_t *name;

    TRY(run_policies_find(&suggestion->policies, entry, &run_policy, err));
    json_array_foreach (json_object_get(entry->record, "secrets"), index, name)
        if (json_is_string(name))
            proposal_use_secret(&suggestion->proposal, json_string_value(name), run_policy);
    return RESULT_OK;
}

/* Reaching a limit does not make a host suspect. The exception is the limit on names, which a DNS
 * tunnel would reach. */
static bool is_harmless_finding(const char *kind)
{
    return span_starts_with(span_of(kind), SPAN("limit_")) && strcmp(kind, "limit_names") != 0;
}

static struct result note_finding(struct suggestion *suggestion, const struct entry *entry,
                                  struct error *err)
{
    const char *kind = entry_text(entry, "kind");
    struct destination destination;

    suggestion->has_flood |= entry_has(entry, "kind", "flood");
    if (!kind || is_harmless_finding(kind) || !entry_destination(entry, &destination))
        return RESULT_OK;

    struct host_text host = destination_host(&destination);

    if (!span_is(span_of(table_get(&suggestion->suspects, span_of(host.text))), "dns_tunnel") &&
        result_failed(
            table_put(&suggestion->suspects, span_of(host.text),
                      (char *)arena_printf(&suggestion->arena, "%s",
                                           is_plain_name(kind, NAME_LEN_MAX) ? kind : "unknown"))))
        return error_no_memory(err);
    return RESULT_OK;
}

static struct result note_policy_or_finding(const struct entry *entry, void *context,
                                            struct error *err)
{
    struct suggestion *suggestion = context;

    TRY(run_policies_collect(entry, &suggestion->policies, err));
    return entry_has(entry, "event", "finding") ? note_finding(suggestion, entry, err) : RESULT_OK;
}

static struct result note_traffic(const struct entry *entry, void *context, struct error *err)
{
    struct suggestion *suggestion = context;
    const char *name = entry_text(entry, "sandbox");
    struct destination destination;

    if (!suggestion->name && name && is_plain_name(name, NAME_LEN_MAX))
        suggestion->name = arena_printf(&suggestion->arena, "%s", name);
    if (!entry_destination(entry, &destination))
        return RESULT_OK;
    if (entry_has(entry, "event", "secret") && entry_has(entry, "verdict", "allow"))
        TRY(note_secrets(suggestion, entry, err));
    if (entry_has(entry, "qtype", "SRV")) {
        const char *host = lookup_host_of(destination.name);

        memmove(destination.name, host, strlen(host) + 1);
    }
    /* With inspected TLS, the origin is dialled at the first request. A client that pins
     * certificates sends no request, so it leaves only a `close` record. */
    if (entry_has(entry, "event", "close") && entry_is_true(entry, "inspected"))
        return note_use(suggestion, entry, &destination, err);
    if (entry_has(entry, "event", "dns")
            ? entry_has(entry, "verdict", "deny")
            : entry_has(entry, "event", "connect") || entry_has(entry, "event", "packet") ||
                  entry_has(entry, "event", "http"))
        return note_use(suggestion, entry, &destination, err);
    return RESULT_OK;
}

/* The kind of a finding about the host, or of a DNS tunnel under a domain above it; or NULL. */
static const char *finding_on(const struct suggestion *suggestion, const char *host)
{
    const char *kind = table_get(&suggestion->suspects, span_of(host));

    for (const char *dot = host; !kind && (dot = strchr(dot, '.'));)
        if (!span_is(span_of(kind = table_get(&suggestion->suspects, span_of(++dot))),
                     "dns_tunnel"))
            kind = NULL;
    return kind;
}

static void consider_preset(void *value, void *context)
{
    const struct host_use *use = value;
    struct suggestion *suggestion = context;

    if (!finding_on(suggestion, use->destination.name))
        presets_consider(&suggestion->presets, use);
}

static void leave_out(struct suggestion *suggestion, const struct host_use *use, const char *why,
                      const char *detail)
{
    struct arena *arena = &suggestion->arena;
    struct host_use unreached = {.destination = use->destination, .run_policy = use->run_policy};
    bool has_ports = true;
    const char *rule = use->lacked_private ? host_use_private_rule(&unreached, &has_ports, arena)
                                           : host_use_rule(&unreached, arena);

    if (!has_ports)
        detail = arena_printf(arena, "%s; add its port, unless that is 80 or 443", detail);
    if (!proposal_has_line(&suggestion->proposal, rule))
        add_omission(suggestion, rule, arena_printf(arena, "- %s  # %s%s", rule, why, detail));
}

static void allow_use(void *value, void *context)
{
    const struct host_use *use = value;
    struct suggestion *suggestion = context;
    const char *finding = finding_on(suggestion, destination_host(&use->destination).text);

    if (finding)
        leave_out(suggestion, use, "it caused a finding: ", finding);
    else if (use->connections && !presets_replace(&suggestion->presets, use) &&
             !proposal_allow(&suggestion->proposal, use))
        leave_out(suggestion, use,
                  use->run_policy->is_recorded ? "a reload withdrew it" : "the log lacks its rule",
                  "");
}

static void leave_out_if_refused(void *value, void *context)
{
    const struct host_use *use = value;

    if (!use->connections)
        leave_out(context, use, "it never got through", "");
}

static void print_heading(const struct suggestion *suggestion, struct buffer *out)
{
    bool lacks_rules = false;

    for (const struct run_policy *run_policy = suggestion->policies.first; run_policy;
         run_policy = run_policy->next)
        lacks_rules |= !run_policy->is_recorded;
    if (suggestion->has_flood)
        buffer_printf(out, "# The run had more findings than its log could list, so any of these "
                           "hosts may be behind one.\n");
    if (lacks_rules)
        buffer_printf(out,
                      "# The log lacks the run's policy. Add its limits, its other block rules "
                      "and its secrets' settings.\n");
    if (suggestion->policies.count > 1)
        buffer_printf(out,
                      "# The runs had different policies, and this joins what each reached.\n");
    buffer_printf(
        out,
        "# Allows what the log shows. The sandbox chose these hosts, so read them before "
        "you use it.\n"
        "# It has only 'network' and 'secrets'. Copy these into your Sandboxfile: in its place,\n"
        "# this file would drop your 'hide', 'timeout', 'env', 'image' and every other key.\n"
        "sandboxes:\n  \"%s\":\n    # image: python:3.12-slim\n",
        suggestion->name ? suggestion->name : "agent");
}

struct result audit_suggest(const struct log_query *query, const struct host_config *config,
                            struct buffer *out, struct error *err)
{
    CLEANUP(suggestion_free) struct suggestion suggestion = {.policies.config = config};
    CLEANUP(buffer_free) struct buffer comments = {0};

    suggestion.proposal.policies = &suggestion.policies;
    TRY(presets_load(&suggestion.presets, err));
    /* The first pass ignores the user's filters, so that they cannot hide a finding or a
     * policy. */
    TRY(logs_read(&(struct log_query){.names = query->names, .all = query->all},
                  note_policy_or_finding, &suggestion, err));
    TRY(logs_read(query, note_traffic, &suggestion, err));
    table_each(&suggestion.uses, consider_preset, &suggestion);
    suggestion.proposal.presets = presets_chosen(&suggestion.presets);
    table_each(&suggestion.uses, allow_use, &suggestion);
    table_each(&suggestion.uses, leave_out_if_refused, &suggestion);
    if (suggestion.omission_count)
        buffer_printf(&comments, "        # Left out:\n%s", buffer_text(&suggestion.omissions));
    if (suggestion.omission_count > LEFT_OUT_SHOWN_MAX)
        buffer_printf(&comments, "        # and %zu more\n",
                      suggestion.omission_count - LEFT_OUT_SHOWN_MAX);
    print_heading(&suggestion, out);
    TRY(proposal_print(&suggestion.proposal, buffer_span(&comments), out, err));
    return comments.failed || suggestion.omissions.failed || suggestion.arena.failed ||
                   suggestion.presets.arena.failed
               ? error_no_memory(err)
               : RESULT_OK;
}
