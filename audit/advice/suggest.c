/* Only canonical names, addresses and numbers reach the YAML, so no text of a sandbox's can. */
#include "audit/advice/advice.h"
#include "base/text.h"
#include "policy/binding.h"
#include "policy/files/values.h"
#include "policy/lookups.h"
#include "policy/ranges.h"

enum {
    PLACES_MAX = 4096,
    LEFT_OUT_SHOWN_MAX = 30,
    PRESETS_MAX = 64,
    NAME_LEN_MAX = 63,
};

extern const struct span presets_yaml;

struct preset {
    const char *name;
    struct sandbox sandbox;
    unsigned places; /* that only this preset has */
    bool is_chosen;
};

struct place {
    struct destination destination; /* with no port if it was only looked up */
    const char *rule;
    json_int_t passed;
    json_int_t denied;
    bool is_private;
    uint64_t presets; /* a bit for each that allows all that was seen of it */
};

struct suggestion {
    struct arena arena;
    const struct host_config *config;
    struct preset presets[PRESETS_MAX];
    size_t preset_count;
    const char *name;
    struct table places;
    struct table suspects; /* a finding's kind, by its host */
    json_t *secrets;       /* each one's hosts */
    size_t left_out;
    bool has_flood;
    struct buffer rules;
    struct buffer omissions;
};

static void suggestion_free(struct suggestion *suggestion)
{
    for (size_t i = 0; i < suggestion->preset_count; i++)
        sandbox_free(&suggestion->presets[i].sandbox);
    table_forget(&suggestion->places);
    table_forget(&suggestion->suspects);
    json_decref(suggestion->secrets);
    buffer_free(&suggestion->rules);
    buffer_free(&suggestion->omissions);
    arena_free(&suggestion->arena);
}

static struct result load_alone(const char *rule, const char *secret, struct sandbox *sandbox,
                                struct error *err)
{
    static const struct host_config no_config;

    return sandbox_load(&(struct sandbox_request){.allow = (const char *[]){rule, NULL},
                                                  .secrets = (const char *[]){secret, NULL},
                                                  .has_no_file = true},
                        &no_config, sandbox, err);
}

static struct result load_presets(struct suggestion *suggestion, struct error *err)
{
    const struct node *presets;

    TRY(document_parse("presets.yaml", presets_yaml, &suggestion->arena, &presets, err));
    for (const struct node *node = presets->children;
         node && suggestion->preset_count < PRESETS_MAX; node = node->next) {
        struct preset *preset = &suggestion->presets[suggestion->preset_count++];

        preset->name = arena_printf(&suggestion->arena, "preset:%s", node->key->text);
        TRY(load_alone(preset->name, NULL, &preset->sandbox, err));
    }
    return RESULT_OK;
}

/* A connection whose requests nobody saw is taken to have read. */
static uint64_t presets_allowing(const struct suggestion *suggestion, const struct entry *entry,
                                 const struct destination *destination)
{
    const char *method = entry_text(entry, "method");
    uint64_t bits = 0;

    for (size_t i = 0; i < suggestion->preset_count; i++) {
        const struct policy *policy = suggestion->presets[i].sandbox.policy;
        struct decision decision = policy_decide_connection(policy, destination);

        if (decision_passes(decision) && (decision.inspect || decision.protocol == PROTOCOL_HTTP))
            decision = policy_decide_request(policy, destination, span_of(method ? method : "GET"),
                                             span_of(method ? entry_text(entry, "path") : "/"));
        bits |= (uint64_t)decision_passes(decision) << i;
    }
    return bits;
}

static const char *rule_for(const struct entry *entry, const struct destination *destination,
                            struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    bool is_raw = span_find(span_of(entry_text(entry, "rule")), SPAN("tcp://"));
    bool is_web = !is_raw && !destination->udp &&
                  (destination->port == PORT_HTTPS || destination->port == PORT_HTTP);
    bool is_opened = json_is_true(json_object_get(entry->record, "inspected"));

    buffer_printf(&text, "%s",
                  !destination->port     ? ""
                  : destination->udp     ? "udp://"
                  : is_raw               ? "tcp://"
                  : is_opened && !is_web ? "https://"
                                         : "");
    text_as_host(&text, destination_host(destination).text);
    if (destination->port &&
        (!is_web || !destination->name[0] || !strcmp(destination->name, HOST_INTERNAL)))
        buffer_printf(&text, ":%u", destination->port);
    return arena_printf(arena, "%s", buffer_text(&text));
}

static bool is_private(const struct host_config *config, const struct entry *entry)
{
    struct address address;

    if (!entry_text(entry, "host") || !address_parse(span_of(entry_text(entry, "ip")), &address))
        return false;
    for (size_t i = 0; i < config->public_range_count; i++)
        if (prefix_contains(config->public_ranges[i], address))
            return false;
    return address_reach(address) == REACH_PRIVATE;
}

static struct result note_place(struct suggestion *suggestion, const struct entry *entry,
                                const struct destination *destination, struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const char *rule = rule_for(entry, destination, &scratch);
    struct place *place = table_get(&suggestion->places, span_of(rule));
    bool is_denied = entry_says(entry, "verdict", "deny");

    /* Refusals must not crowd out what got through. */
    if (!place && is_denied && suggestion->places.count >= PLACES_MAX / 2)
        return RESULT_OK;
    if (!place && suggestion->places.count == PLACES_MAX)
        return error_usage(err,
                           "the log has over %d destinations; choose fewer, with --host or --since",
                           PLACES_MAX);
    if (!place) {
        if (!(place = arena_alloc(&suggestion->arena, sizeof *place)) ||
            result_failed(table_put(&suggestion->places, span_of(rule), place)))
            return error_no_memory(err);
        *place = (struct place){*destination, arena_printf(&suggestion->arena, "%s", rule),
                                .presets = UINT64_MAX};
    }
    if (is_denied) {
        place->denied += entry_count(entry);
        return RESULT_OK;
    }
    place->destination = *destination;
    place->passed += entry_says(entry, "event", "connect");
    place->is_private |= is_private(suggestion->config, entry);
    if (entry_text(entry, "method") || !json_is_true(json_object_get(entry->record, "inspected")))
        place->presets &= presets_allowing(suggestion, entry, destination);
    return RESULT_OK;
}

static void note_secret(struct suggestion *suggestion, const struct entry *entry,
                        const struct destination *destination)
{
    const char *name =
        json_string_value(json_array_get(json_object_get(entry->record, "secrets"), 0));

    if (!name || !is_variable_name(name) || !destination->name[0] ||
        json_object_size(suggestion->secrets) == BINDINGS_MAX)
        return;
    if (!json_object_get(suggestion->secrets, name))
        json_object_set_new(suggestion->secrets, name, json_object());
    json_object_set_new(json_object_get(suggestion->secrets, name), destination->name,
                        json_integer(destination->port));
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
        note_secret(suggestion, entry, &destination);
    if (entry_says(entry, "qtype", "SRV")) {
        const char *host = lookup_host_of(destination.name);

        memmove(destination.name, host, strlen(host) + 1);
    }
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

/* A preset allows more hosts than were seen. That is worth it where it saves a line, or allows less
 * than the host's own line would. */
static void choose_preset(void *value, void *context)
{
    const struct place *place = value;
    struct suggestion *suggestion = context;

    if (!place->passed || __builtin_popcountll(place->presets) != 1 ||
        finding_on(suggestion, place->destination.name))
        return;

    struct preset *preset = &suggestion->presets[__builtin_ctzll(place->presets)];

    preset->is_chosen |= ++preset->places > 1 ||
                         !decision_passes(policy_decide_request(
                             preset->sandbox.policy, &place->destination, SPAN("PUT"), SPAN("/")));
}

static void write_place(void *value, void *context)
{
    const struct place *place = value;
    struct suggestion *suggestion = context;
    const char *finding = finding_on(suggestion, destination_host(&place->destination).text);

    if ((finding || !place->passed) && suggestion->left_out++ < LEFT_OUT_SHOWN_MAX)
        buffer_printf(&suggestion->omissions, "        # - \"%s\"  # %s%s\n", place->rule,
                      finding ? "it caused a finding: " : "it never got through",
                      finding ? finding : "");
    if (finding || !place->passed)
        return;
    for (size_t i = 0; i < suggestion->preset_count; i++)
        if (suggestion->presets[i].is_chosen && place->presets >> i & 1)
            return;
    buffer_printf(&suggestion->rules,
                  place->is_private ? "        - {host: \"%s\", private: true}"
                                    : "        - \"%s\"",
                  place->rule);
    buffer_printf(&suggestion->rules, "  # %lld connection%s\n", place->passed,
                  place->passed == 1 ? "" : "s");
}

static void write_secret(struct suggestion *suggestion, const char *name, json_t *hosts,
                         struct buffer *out)
{
    CLEANUP(sandbox_free) struct sandbox usual = {0};
    CLEANUP(buffer_free) struct buffer list = {0};
    struct error unknown;
    bool is_usual = !result_failed(load_alone("*", name, &usual, &unknown));
    const char *host;
    json_t *port;

    json_object_foreach (hosts, host, port) {
        struct destination destination = {.port = (uint16_t)json_integer_value(port)};

        if (finding_on(suggestion, host))
            continue;
        span_to_string(span_of(host), destination.name, sizeof destination.name);
        is_usual = is_usual && binding_covers(policy_binding(usual.policy, name), &destination);
        buffer_printf(&list, "%s\"%s", list.len ? ", " : "", host);
        if (destination.port != PORT_HTTPS)
            buffer_printf(&list, ":%u", destination.port);
        buffer_add(&list, SPAN("\""));
    }
    if (list.len && is_usual)
        buffer_printf(out, "      - \"%s\"\n", name);
    else if (list.len)
        buffer_printf(out, "      - {name: \"%s\", hosts: [%s]}\n", name, buffer_text(&list));
}

struct result audit_suggest(const struct log_query *query, const struct host_config *config,
                            struct buffer *out, struct error *err)
{
    CLEANUP(suggestion_free)
    struct suggestion suggestion = {.config = config, .secrets = json_object()};
    CLEANUP(buffer_free) struct buffer secrets = {0};
    const char *name;
    json_t *hosts;

    TRY(load_presets(&suggestion, err));
    /* No filter may hide a finding. */
    TRY(logs_read(
        &(struct log_query){query->names, query->all, .events = (const char *[]){"finding", NULL}},
        note_finding, &suggestion, err));
    TRY(logs_read(query, note, &suggestion, err));
    if (suggestion.has_flood)
        buffer_printf(out, "# The run had more findings than its log could list, so any of these "
                           "hosts may be behind one.\n");
    table_each(&suggestion.places, choose_preset, &suggestion);
    for (size_t i = 0; i < suggestion.preset_count; i++)
        if (suggestion.presets[i].is_chosen)
            buffer_printf(&suggestion.rules,
                          "        - %s  # 'keyweir check' shows its hosts and methods\n",
                          suggestion.presets[i].name);
    table_each(&suggestion.places, write_place, &suggestion);
    json_object_foreach (suggestion.secrets, name, hosts)
        write_secret(&suggestion, name, hosts, &secrets);
    buffer_printf(out,
                  "# Allows what the log shows. The sandbox chose these hosts, so read them before "
                  "you use it.\n"
                  "sandboxes:\n  \"%s\":\n    # image: python:3.12-slim\n%s%s    network:\n      "
                  "allow:%s\n%s",
                  suggestion.name ? suggestion.name : "agent", secrets.len ? "    secrets:\n" : "",
                  buffer_text(&secrets), suggestion.rules.len ? "" : " []",
                  buffer_text(&suggestion.rules));
    if (suggestion.left_out)
        buffer_printf(out, "        # Left out:\n%s", buffer_text(&suggestion.omissions));
    if (suggestion.left_out > LEFT_OUT_SHOWN_MAX)
        buffer_printf(out, "        # and %zu more\n", suggestion.left_out - LEFT_OUT_SHOWN_MAX);
    return out->failed || secrets.failed || suggestion.rules.failed || suggestion.arena.failed
               ? error_no_memory(err)
               : RESULT_OK;
}
