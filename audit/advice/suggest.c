/* Finds what the runs reached and used. */
#include "audit/advice/advice.h"
#include "audit/advice/proposal.h"
#include "base/text.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/values.h"
#include "policy/files/widening.h"
#include "policy/lookups.h"
#include "policy/ranges.h"

enum {
    HOSTS_MAX = 4096,
    PLACES_MAX = 16 * HOSTS_MAX,
    LEFT_OUT_SHOWN_MAX = 30,
    PRESETS_MAX = 64,
    NAME_LEN_MAX = 63,
    SHOWN_TEXT_MAX = 200,
};

extern const struct span presets_yaml;

struct preset {
    const char *name;
    struct sandbox sandbox;
    uint64_t wider;   /* a bit for each other preset that allows all that this one does */
    const char *host; /* one that it would stand for */
    bool is_chosen;
};

struct suggestion {
    struct arena arena;
    struct bounds bounds;
    struct proposal proposal;
    struct preset presets[PRESETS_MAX];
    size_t preset_count;
    struct table permitted; /* by a bound's number: a bit for each preset that lies within it */
    const char *name;
    struct table places;
    struct table destinations; /* the same, whatever the policy */
    struct table suspects;     /* a finding's kind, by its host */
    struct table left_out;     /* the rules and requests that have a comment */
    size_t omission_count;
    struct buffer omissions;
    bool has_flood;
};

static void suggestion_free(struct suggestion *suggestion)
{
    for (size_t i = 0; i < suggestion->preset_count; i++)
        sandbox_free(&suggestion->presets[i].sandbox);
    table_forget(&suggestion->permitted);
    table_forget(&suggestion->places);
    table_forget(&suggestion->destinations);
    table_forget(&suggestion->suspects);
    table_forget(&suggestion->left_out);
    buffer_free(&suggestion->omissions);
    proposal_free(&suggestion->proposal);
    bounds_free(&suggestion->bounds);
    arena_free(&suggestion->arena);
}

static struct result load_presets(struct suggestion *suggestion, struct error *err)
{
    static const struct host_config no_config;
    const struct node *presets;

    TRY(document_parse("presets.yaml", presets_yaml, &suggestion->arena, &presets, err));
    for (const struct node *node = presets->children;
         node && suggestion->preset_count < PRESETS_MAX; node = node->next) {
        struct preset *preset = &suggestion->presets[suggestion->preset_count++];

        preset->name = arena_printf(&suggestion->arena, "preset:%s", node->key->text);
        TRY(sandbox_load(&(struct sandbox_request){.allow = (const char *[]){preset->name, NULL},
                                                   .has_no_file = true},
                         &no_config, &preset->sandbox, err));
    }
    return RESULT_OK;
}

static bool lies_within(const struct policy *preset, const struct policy *bound)
{
    for (const struct rule *rule = preset->allow.first; rule; rule = rule->next) {
        if (!rule_was_allowed(bound, preset, rule) ||
            (bound->observe && rule_lifts_restriction(bound, preset, rule)))
            return false;
        for (const struct rule *pinned = bound->passthrough.first; pinned; pinned = pinned->next)
            if (rules_overlap(pinned, rule))
                return false;
    }
    return true;
}

static void compare_presets(struct suggestion *suggestion)
{
    struct preset *presets = suggestion->presets;

    for (size_t i = 0; i < suggestion->preset_count; i++)
        for (size_t j = 0; j < suggestion->preset_count; j++)
            if (i != j && lies_within(presets[i].sandbox.policy, presets[j].sandbox.policy))
                presets[i].wider |= (uint64_t)1 << j;
}

static uint64_t presets_within(struct suggestion *suggestion, const struct bound *bound)
{
    struct span key = span_bytes(&bound->number, sizeof bound->number);
    uint64_t *bits = table_get(&suggestion->permitted, key);

    if (bits)
        return *bits;
    if (!(bits = arena_alloc(&suggestion->arena, sizeof *bits)))
        return 0;
    for (size_t i = 0; i < suggestion->preset_count; i++)
        *bits |= (uint64_t)lies_within(suggestion->presets[i].sandbox.policy, bound->sandbox.policy)
                 << i;
    suggestion->arena.failed |= result_failed(table_put(&suggestion->permitted, key, bits));
    return *bits;
}

static bool is_opened(const struct entry *entry)
{
    return json_is_true(json_object_get(entry->record, "inspected"));
}

/* A connection whose requests nobody saw is taken to have read. */
static uint64_t presets_allowing(const struct suggestion *suggestion, const struct entry *entry,
                                 const struct destination *destination)
{
    uint64_t bits = 0;

    for (size_t i = 0; i < suggestion->preset_count; i++) {
        const struct policy *policy = suggestion->presets[i].sandbox.policy;
        struct decision decision = policy_decide_connection(policy, destination);
        bool sees_requests =
            decision_passes(decision) && (decision.inspect || decision.protocol == PROTOCOL_HTTP);

        if (sees_requests && entry_text(entry, "method"))
            decision = entry_decide_request(entry, policy, destination);
        else if (sees_requests && !is_opened(entry))
            decision = policy_decide_request(policy, destination, SPAN("GET"), SPAN("/"));
        bits |= (uint64_t)decision_passes(decision) << i;
    }
    return bits;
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

/* Leaves `place` NULL if it is not worth noting. */
static struct result find_place(struct suggestion *suggestion, const struct entry *entry,
                                const struct destination *destination, struct place **place,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    bool is_web =
        !destination->udp && (destination->port == PORT_HTTPS || destination->port == PORT_HTTP);
    const struct bound *bound;

    TRY(bounds_find(&suggestion->bounds, entry, &bound, err));
    buffer_printf(&key, "%s %u %d", destination_host(destination).text,
                  is_web ? 0 : destination->port, destination->udp);

    size_t destination_len = key.len;
    bool is_new = !table_get(&suggestion->destinations, buffer_span(&key));

    buffer_printf(&key, " %u %zu", destination->port, bound->number);
    if ((*place = table_get(&suggestion->places, buffer_span(&key))))
        return RESULT_OK;
    /* Refusals must not crowd out what got through. */
    if (entry_says(entry, "verdict", "deny") && suggestion->places.count >= HOSTS_MAX / 2)
        return RESULT_OK;
    if ((is_new && suggestion->destinations.count == HOSTS_MAX) ||
        suggestion->places.count == PLACES_MAX)
        return error_usage(err,
                           "the log has over %d destinations; choose fewer, with --host or --since",
                           HOSTS_MAX);
    if (key.failed || !(*place = arena_alloc(&suggestion->arena, sizeof **place)) ||
        result_failed(table_put(&suggestion->places, buffer_span(&key), *place)) ||
        result_failed(table_put(&suggestion->destinations,
                                span_first(buffer_span(&key), destination_len), *place)))
        return error_no_memory(err);
    **place = (struct place){*destination, bound, .presets = presets_within(suggestion, bound)};
    return RESULT_OK;
}

static void add_omission(struct suggestion *suggestion, const char *subject, const char *comment)
{
    if (table_get(&suggestion->left_out, span_of(subject)))
        return;
    if (suggestion->left_out.count < PLACES_MAX)
        suggestion->arena.failed |=
            result_failed(table_put(&suggestion->left_out, span_of(subject), suggestion));
    if (suggestion->omission_count++ < LEFT_OUT_SHOWN_MAX)
        buffer_printf(&suggestion->omissions, "        # %s\n", comment);
}

/* A rule for the whole host would undo the narrower ones that the run had for it. */
static void leave_out_request(struct suggestion *suggestion, const struct entry *entry,
                              const struct destination *destination)
{
    CLEANUP(buffer_free) struct buffer words = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct span path = span_of(entry_text(entry, "path"));

    buffer_printf(&words, "%.20s ", entry_text(entry, "method"));
    text_as_host(&words, destination_host(destination).text);
    buffer_add(&words, span_first(span_split(&path, '?'), SHOWN_TEXT_MAX));
    buffer_printf(&words, " was only observed: ");
    buffer_add(&words, span_first(span_of(entry_text(entry, "reason")), SHOWN_TEXT_MAX));
    text_as_ascii(&safe, buffer_span(&words));
    suggestion->arena.failed |= words.failed || safe.failed;
    add_omission(suggestion, buffer_text(&safe), buffer_text(&safe));
}

static struct result note_place(struct suggestion *suggestion, const struct entry *entry,
                                const struct destination *destination, struct error *err)
{
    struct place *place = NULL;
    struct address address;

    TRY(find_place(suggestion, entry, destination, &place, err));
    if (!place || entry_says(entry, "verdict", "deny"))
        return RESULT_OK;
    place->passed += destination->port && entry_says(entry, "event", "connect");
    if (entry_says(entry, "verdict", "observe")) {
        if (!rules_find(&place->bound->sandbox.policy->allow, destination))
            place->is_observed = true;
        else if (entry_text(entry, "method"))
            leave_out_request(suggestion, entry, destination);
    }
    if (leads_to_private(suggestion->bounds.config, entry, &address)) {
        place->is_private = true;
        place->address = address;
    }
    place->presets &= presets_allowing(suggestion, entry, destination);
    return RESULT_OK;
}

static struct result note_secrets(struct suggestion *suggestion, const struct entry *entry,
                                  struct error *err)
{
    const struct bound *bound;
    size_t index;
    json_t *name;

    TRY(bounds_find(&suggestion->bounds, entry, &bound, err));
    json_array_foreach (json_object_get(entry->record, "secrets"), index, name)
        if (json_is_string(name))
            proposal_use_secret(&suggestion->proposal, json_string_value(name), bound);
    return RESULT_OK;
}

static struct result note_finding(const struct entry *entry, void *context, struct error *err)
{
    struct suggestion *suggestion = context;
    const char *kind = entry_text(entry, "kind");
    struct destination destination;

    suggestion->has_flood |= entry_says(entry, "kind", "flood");
    /* Having used up a limit says nothing against a host. */
    if (!kind || !entry_destination(entry, &destination) ||
        (span_starts_with(span_of(kind), SPAN("limit_")) && strcmp(kind, "limit_names") != 0))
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

static struct result survey(const struct entry *entry, void *context, struct error *err)
{
    struct suggestion *suggestion = context;

    TRY(bounds_note(entry, &suggestion->bounds, err));
    return entry_says(entry, "event", "finding") ? note_finding(entry, suggestion, err) : RESULT_OK;
}

static struct result note(const struct entry *entry, void *context, struct error *err)
{
    struct suggestion *suggestion = context;
    const char *name = entry_text(entry, "sandbox");
    struct destination destination;

    if (!suggestion->name && name && is_plain_name(name, NAME_LEN_MAX))
        suggestion->name = arena_printf(&suggestion->arena, "%s", name);
    if (!entry_destination(entry, &destination))
        return RESULT_OK;
    if (entry_says(entry, "event", "secret") && entry_says(entry, "verdict", "allow"))
        TRY(note_secrets(suggestion, entry, err));
    if (entry_says(entry, "qtype", "SRV")) {
        const char *host = lookup_host_of(destination.name);

        memmove(destination.name, host, strlen(host) + 1);
    }
    /* Opened TLS is dialled for its first request, so a client that pins leaves only this. */
    if (entry_says(entry, "event", "close") && is_opened(entry))
        return note_place(suggestion, entry, &destination, err);
    if (entry_says(entry, "event", "dns")
            ? entry_says(entry, "verdict", "deny")
            : entry_says(entry, "event", "connect") || entry_says(entry, "event", "packet") ||
                  entry_says(entry, "event", "http"))
        return note_place(suggestion, entry, &destination, err);
    return RESULT_OK;
}

static const char *finding_on(const struct suggestion *suggestion, const char *host)
{
    const char *kind = table_get(&suggestion->suspects, span_of(host));

    for (const char *dot = host; !kind && (dot = strchr(dot, '.'));)
        if (!span_is(span_of(kind = table_get(&suggestion->suspects, span_of(++dot))),
                     "dns_tunnel"))
            kind = NULL;
    return kind;
}

/* The one that lies within all the others, as maven does within gradle; or NULL. */
static struct preset *narrowest_of(struct suggestion *suggestion, uint64_t presets)
{
    for (size_t i = 0; i < suggestion->preset_count; i++)
        if ((presets & ~suggestion->presets[i].wider) == (uint64_t)1 << i)
            return &suggestion->presets[i];
    return NULL;
}

/* A preset allows more hosts than were seen. That is worth it where it saves a line, or allows less
 * than the host's own line would. */
static void choose_preset(void *value, void *context)
{
    const struct place *place = value;
    struct suggestion *suggestion = context;
    struct preset *preset = narrowest_of(suggestion, place->presets);

    if (!place->passed || !preset || !place_is_unrestricted(place) ||
        finding_on(suggestion, place->destination.name))
        return;
    preset->host = preset->host ? preset->host : place->destination.name;
    preset->is_chosen |= strcmp(preset->host, place->destination.name) != 0 ||
                         !decision_passes(policy_decide_request(
                             preset->sandbox.policy, &place->destination, SPAN("PUT"), SPAN("/")));
}

static void propose_presets(struct suggestion *suggestion)
{
    uint64_t chosen = 0;

    for (size_t i = 0; i < suggestion->preset_count; i++)
        chosen |= (uint64_t)suggestion->presets[i].is_chosen << i;
    for (size_t i = 0; i < suggestion->preset_count; i++)
        if (suggestion->presets[i].is_chosen && !(suggestion->presets[i].wider & chosen))
            texts_add(&suggestion->arena, &suggestion->proposal.presets,
                      suggestion->presets[i].name);
}

static bool is_in_chosen_preset(const struct suggestion *suggestion, const struct place *place)
{
    for (size_t i = 0; i < suggestion->preset_count; i++)
        if (suggestion->presets[i].is_chosen && place->presets >> i & 1)
            return !place->is_private && place_is_unrestricted(place);
    return false;
}

static void leave_out(struct suggestion *suggestion, const struct place *place, const char *why,
                      const char *detail)
{
    struct arena *arena = &suggestion->arena;
    struct place unreached = {place->destination, place->bound};
    const char *rule = place_rule(&unreached, arena);

    if (!proposal_has_line(&suggestion->proposal, rule))
        add_omission(suggestion, rule, arena_printf(arena, "- %s  # %s%s", rule, why, detail));
}

static void allow_place(void *value, void *context)
{
    const struct place *place = value;
    struct suggestion *suggestion = context;
    const char *finding = finding_on(suggestion, destination_host(&place->destination).text);

    if (finding)
        leave_out(suggestion, place, "it caused a finding: ", finding);
    else if (place->passed && !is_in_chosen_preset(suggestion, place) &&
             !proposal_allow(&suggestion->proposal, place))
        leave_out(suggestion, place,
                  place->bound->is_recorded ? "a reload withdrew it" : "the log lacks its rule",
                  "");
}

static void note_refused_place(void *value, void *context)
{
    const struct place *place = value;

    if (!place->passed)
        leave_out(context, place, "it never got through", "");
}

static void print_heading(const struct suggestion *suggestion, struct buffer *out)
{
    bool lacks_rules = false;

    for (const struct bound *bound = suggestion->bounds.first; bound; bound = bound->next)
        lacks_rules |= !bound->is_recorded;
    if (suggestion->has_flood)
        buffer_printf(out, "# The run had more findings than its log could list, so any of these "
                           "hosts may be behind one.\n");
    if (lacks_rules)
        buffer_printf(out,
                      "# The log lacks the run's policy. Add its limits, its other block rules "
                      "and its secrets' settings.\n");
    if (suggestion->bounds.count > 1)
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
    CLEANUP(suggestion_free) struct suggestion suggestion = {.bounds.config = config};
    CLEANUP(buffer_free) struct buffer comments = {0};

    suggestion.proposal.bounds = &suggestion.bounds;
    TRY(load_presets(&suggestion, err));
    compare_presets(&suggestion);
    /* No filter may hide a finding or a policy. */
    TRY(logs_read(&(struct log_query){query->names, query->all}, survey, &suggestion, err));
    TRY(logs_read(query, note, &suggestion, err));
    table_each(&suggestion.places, choose_preset, &suggestion);
    propose_presets(&suggestion);
    table_each(&suggestion.places, allow_place, &suggestion);
    table_each(&suggestion.places, note_refused_place, &suggestion);
    if (suggestion.omission_count)
        buffer_printf(&comments, "        # Left out:\n%s", buffer_text(&suggestion.omissions));
    if (suggestion.omission_count > LEFT_OUT_SHOWN_MAX)
        buffer_printf(&comments, "        # and %zu more\n",
                      suggestion.omission_count - LEFT_OUT_SHOWN_MAX);
    print_heading(&suggestion, out);
    TRY(proposal_print(&suggestion.proposal, buffer_span(&comments), out, err));
    return comments.failed || suggestion.omissions.failed || suggestion.arena.failed
               ? error_no_memory(err)
               : RESULT_OK;
}
