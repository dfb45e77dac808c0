/* `keyweir audit replay`: decides the logged attempts again under another policy. */
#include "audit/advice/advice.h"
#include "audit/advice/attempt.h"
#include "audit/advice/run_policies.h"
#include "base/text.h"
#include "policy/compiled.h"
#include "policy/files/widening.h"
#include "policy/lookups.h"

enum {
    DIFFERENCES_MAX = 10000,
    SHOWN_PATH_MAX = 200,
};

struct log_replay {
    const struct policy *policy;
    struct run_policies *policies;
    json_t *differences; /* by their descriptions */
    json_int_t decided_count;
    json_int_t changed_count;
    json_int_t unopened; /* connections whose requests the log does not show */
};

/* Other refusals are not replayed. Those for a limit, a secret, a false name or a push's branch
 * depend on more than the log has. */
static bool was_decided_by_rules(const struct entry *entry)
{
    enum reason_code reason = entry_reason(entry);

    switch (reason) {
    case REASON_PRIVATE_NAME:
    case REASON_NO_RULE_FOR_REPOSITORY:
    case REASON_NO_RULE_FOR_PUSH:
    case REASON_PATH_FRAGMENT:
    case REASON_PATH_RAW_BYTE:
    case REASON_PATH_ENCODING:
    case REASON_PATH_DOT_SEGMENT:
        return true;
    default:
        return reason_is_missing_rule(reason) || reason_is_block_rule(reason) ||
               !entry_has(entry, "verdict", "deny");
    }
}

/* The attempt passes if one of the record's addresses passes. */
static struct decision screen_addresses(const struct policy *policy, const struct entry *entry,
                                        const struct destination *destination,
                                        struct decision decision)
{
    const json_t *answers = json_object_get(entry->record, "answers");
    struct decision refusal = decision;
    struct address address;

    for (size_t i = 0; decision_passes(decision) && (i == 0 || i < json_array_size(answers)); i++)
        if (address_parse(span_of(answers ? json_string_value(json_array_get(answers, i))
                                          : entry_text(entry, "ip")),
                          &address) &&
            decision_passes(refusal = policy_screen(policy, destination, address, NULL, 0)))
            return decision;
    return refusal;
}

static struct decision decide(struct log_replay *replay, const struct entry *entry,
                              const struct destination *destination)
{
    const struct policy *policy = replay->policy;

    if (entry_has(entry, "event", "dns"))
        return screen_addresses(
            policy, entry, destination,
            policy_decide_lookup(policy, destination->name, entry_has(entry, "qtype", "SRV")));

    struct decision decision =
        screen_addresses(policy, entry, destination, policy_decide_connection(policy, destination));

    if (!decision_passes(decision))
        return decision;
    if (entry_text(entry, "method") && (decision.inspect || decision.protocol == PROTOCOL_HTTP))
        return entry_decide_request(entry, policy, destination);
    replay->unopened += decision.inspect && !entry_has(entry, "verdict", "deny") &&
                        json_is_false(json_object_get(entry->record, "inspected"));
    return decision;
}

static void describe(const struct entry *entry, const struct destination *destination,
                     struct decision decision, struct buffer *out)
{
    struct span path = span_of(entry_text(entry, "path"));

    buffer_printf(out, "%-7s -> %-7s  ", entry_text(entry, "verdict"),
                  verdict_text(decision.verdict));
    buffer_printf(out, "%.20s ",
                  entry_text(entry, "method")        ? entry_text(entry, "method")
                  : entry_has(entry, "event", "dns") ? "lookup of"
                  : destination->udp                 ? "udp to"
                                                     : "tcp to");
    text_as_host(out, destination_host(destination).text);
    if (destination->port)
        buffer_printf(out, ":%u", destination->port);
    buffer_add(out, span_first(span_split(&path, '?'), SHOWN_PATH_MAX));
    if (decision.reason.code)
        buffer_printf(out, ": %s", reason_text(decision.reason).text);
    if (decision.rule)
        buffer_printf(out, " (%s)", rule_text(decision.rule));
}

static struct result replay_entry(const struct entry *entry, void *context, struct error *err)
{
    static const char *const events[] = {"dns", "connect", "packet", "http", NULL};
    CLEANUP(buffer_free) struct buffer description = {0};
    CLEANUP(buffer_free) struct buffer escaped = {0};
    struct log_replay *replay = context;
    struct destination destination;
    const struct run_policy *run_policy;

    TRY(run_policies_find(replay->policies, entry, &run_policy, err));
    if (!texts_contain(events, span_of(entry_text(entry, "event"))) ||
        !entry_text(entry, "verdict") || !was_decided_by_rules(entry) ||
        !entry_destination(entry, &destination) ||
        !(destination.port || entry_has(entry, "event", "dns")))
        return RESULT_OK;

    struct decision decision = decide(replay, entry, &destination);

    replay->decided_count += entry_count(entry);
    if (entry_has(entry, "verdict", verdict_text(decision.verdict)))
        return RESULT_OK;
    replay->changed_count += entry_count(entry);
    describe(entry, &destination, decision, &description);
    text_as_ascii(&escaped, buffer_span(&description));

    json_t *known = json_object_get(replay->differences, buffer_text(&escaped));
    json_t *count = json_object_get(known, "count");

    if (known)
        json_integer_set(count, json_integer_value(count) + entry_count(entry));
    else if (json_object_size(replay->differences) < DIFFERENCES_MAX &&
             json_object_set_new(
                 replay->differences, buffer_text(&escaped),
                 json_pack(
                     "{s:s, s:s, s:s, s:s, s:O*, s:s*, s:s*, s:s*, s:s*, s:s*, s:I}", "was",
                     entry_text(entry, "verdict"), "now", verdict_text(decision.verdict), "event",
                     entry_text(entry, "event"), "host", entry_host(entry), "port",
                     json_object_get(entry->record, "port"), "method", entry_text(entry, "method"),
                     "path", entry_text(entry, "path"), "rule", rule_text(decision.rule), "reason",
                     decision.reason.code ? reason_text(decision.reason).text : NULL, "reason_code",
                     reason_word(decision.reason.code), "count", entry_count(entry))) < 0)
        return error_no_memory(err);
    return RESULT_OK;
}

static void add_widening(json_t *widenings, const struct rule *rule, const char *description,
                         struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *host = !rule ? "*"
                       : rule->kind == HOST_ADDRESS
                           ? arena_printf(arena, "%s", prefix_text(rule->prefix).text)
                           : arena_printf(arena, "%s", rule_host_pattern(rule).text);

    text_as_ascii(&text, span_of(description));
    arena->failed |= json_object_set_new(widenings, buffer_text(&text),
                                         json_pack("{s:s, s:s, s:s, s:s, s:s*, s:s, s:i}", "was",
                                                   "deny", "now", "allow", "event", "policy",
                                                   "host", host, "rule", rule_text(rule), "reason",
                                                   buffer_text(&text), "count", 0)) < 0;
}

/* Observe mode allows everything, so widenings_find() reports nothing for such a run. This finds
 * the rules that are wider than those that the run had written down. */
static void add_lifted_restrictions(json_t *widenings, const struct policy *observed,
                                    const struct policy *policy, struct arena *arena)
{
    for (const struct rule *rule = policy->allow.first;
         rule && json_object_size(widenings) < DIFFERENCES_MAX; rule = rule->next)
        if (rule_lifts_restriction(observed, policy, rule))
            add_widening(widenings, rule,
                         arena_printf(arena,
                                      "do what '%s' allows, where the run had a narrower rule",
                                      rule->text),
                         arena);
}

/* The log shows only what was tried. To find what else the file allows, it is compared with each
 * run's rules. */
static struct result compare_policies(const struct run_policies *policies,
                                      const struct sandbox *sandbox, json_t *widenings,
                                      struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};

    for (const struct run_policy *run_policy = policies->first; run_policy;
         run_policy = run_policy->next) {
        if (!run_policy->is_recorded)
            continue;
        for (const struct widening *found = widenings_find(&run_policy->sandbox, sandbox, &arena);
             found && json_object_size(widenings) < DIFFERENCES_MAX; found = found->next)
            add_widening(widenings, found->rule, found->text, &arena);
        if (run_policy->sandbox.policy->observe)
            add_lifted_restrictions(widenings, run_policy->sandbox.policy, sandbox->policy, &arena);
    }
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}

static void print_widenings(json_t *widenings, bool as_json, struct buffer *out)
{
    const char *description;
    json_t *difference;

    if (!as_json && json_object_size(widenings))
        buffer_printf(out, "Unlike the run's own policy, the file lets the sandbox\n");
    json_object_foreach (widenings, description, difference) {
        AUTO_FREE char *json = json_dumps(difference, JSON_COMPACT | JSON_ENSURE_ASCII);

        if (as_json && json)
            buffer_printf(out, "%s\n", json);
        else
            buffer_printf(out, "  %s\n", description);
    }
}

struct result audit_replay(const struct log_query *query, const struct sandbox *sandbox,
                           const struct host_config *config, bool as_json, struct buffer *out,
                           struct error *err)
{
    CLEANUP(run_policies_free) struct run_policies policies = {.config = config};
    json_auto_t *differences = json_object();
    json_auto_t *widenings = json_object();
    struct log_replay replay = {
        .policy = sandbox->policy, .policies = &policies, .differences = differences};
    const char *description;
    json_t *difference;

    TRY(logs_read(&(struct log_query){.names = query->names,
                                      .all = query->all,
                                      .events = (const char *[]){"start", "policy", NULL}},
                  run_policies_collect, &policies, err));
    TRY(logs_read(query, replay_entry, &replay, err));
    TRY(compare_policies(&policies, sandbox, widenings, err));
    print_widenings(widenings, as_json, out);
    json_object_foreach (differences, description, difference) {
        AUTO_FREE char *json = json_dumps(difference, JSON_COMPACT | JSON_ENSURE_ASCII);

        if (as_json && json)
            buffer_printf(out, "%s\n", json);
        else
            buffer_printf(out, "%6lld x %s\n",
                          json_integer_value(json_object_get(difference, "count")), description);
    }
    if (!as_json)
        buffer_printf(out, "%lld of %lld decisions would differ%s\n", replay.changed_count,
                      replay.decided_count,
                      json_object_size(differences) == DIFFERENCES_MAX ? "; not all are listed"
                                                                       : "");
    if (replay.unopened)
        notice("%lld connections were relayed unopened, so the log lacks the requests that this "
               "policy would check",
               replay.unopened);
    return out->failed ? error_no_memory(err) : RESULT_OK;
}
