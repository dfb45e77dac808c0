#include "audit/advice/advice.h"
#include "audit/advice/bounds.h"
#include "base/text.h"
#include "policy/compiled.h"
#include "policy/files/widening.h"
#include "policy/lookups.h"

enum {
    DIFFERENCES_MAX = 10000,
    SHOWN_PATH_MAX = 200,
    STATUS_SWITCHING_PROTOCOLS = 101,
};

struct replay {
    const struct policy *policy;
    struct bounds *bounds;
    json_t *differences; /* by their words */
    json_int_t decided;
    json_int_t different;
    json_int_t unknown; /* connections whose requests the log does not show */
};

bool entry_destination(const struct entry *entry, struct destination *destination)
{
    const char *name = entry_text(entry, "host");

    *destination = (struct destination){.port = (uint16_t)entry_number(entry, "port"),
                                        .udp = entry_says(entry, "proto", "udp")};
    if (entry_text(entry, "direction"))
        return false;
    return name ? !result_failed(name_canonical(span_of(name), destination->name))
                : address_parse(span_of(entry_text(entry, "ip")), &destination->address);
}

/* A refusal for a limit, a secret, a false name or a push's branch would be one under any rules. */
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
               !entry_says(entry, "verdict", "deny");
    }
}

/* It passes if one of the addresses does. */
static struct decision screen(const struct policy *policy, const struct entry *entry,
                              const struct destination *destination, struct decision decision)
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

/* The log keeps no query values, and git's first request tells a fetch from a push by one. */
static struct span target_of(const struct entry *entry, struct buffer *target)
{
    struct span path = span_of(entry_text(entry, "path"));
    enum reason_code reason = entry_reason(entry);

    if (!span_ends_with(path, SPAN("/info/refs?service=")) || reason == REASON_NO_RULE_FOR_REQUEST)
        return path;
    buffer_printf(target, "%.*sgit-%s-pack", SPAN_FORMAT(path),
                  reason == REASON_NO_RULE_FOR_PUSH ? "receive" : "upload");
    return buffer_span(target);
}

struct decision entry_decide_request(const struct entry *entry, const struct policy *policy,
                                     const struct destination *destination)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    uint64_t sent = (uint64_t)json_integer_value(json_object_get(entry->record, "sent"));
    /* To the gate, an upgrade is a body even if nothing follows it. */
    bool is_upgrade = entry_number(entry, "status") == STATUS_SWITCHING_PROTOCOLS;
    struct span path = target_of(entry, &target);
    struct span ref = span_of(entry_git_ref(entry));
    struct decision decision = policy_decide_upload(
        policy, destination, span_of(entry_text(entry, "method")), path, sent ? sent : is_upgrade);

    /* Of a push's refs, the log has only one that no rule allowed. */
    if (decision.is_push && decision_passes(decision) && span_starts_with(ref, SPAN("refs/")))
        return policy_decide_push(policy, destination, path, ref);
    return decision;
}

static struct decision decide(struct replay *replay, const struct entry *entry,
                              const struct destination *destination)
{
    const struct policy *policy = replay->policy;

    if (entry_says(entry, "event", "dns"))
        return screen(
            policy, entry, destination,
            policy_decide_lookup(policy, destination->name, entry_says(entry, "qtype", "SRV")));

    struct decision decision =
        screen(policy, entry, destination, policy_decide_connection(policy, destination));

    if (!decision_passes(decision))
        return decision;
    if (entry_text(entry, "method") && (decision.inspect || decision.protocol == PROTOCOL_HTTP))
        return entry_decide_request(entry, policy, destination);
    replay->unknown += decision.inspect && !entry_says(entry, "verdict", "deny") &&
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
                  entry_text(entry, "method")         ? entry_text(entry, "method")
                  : entry_says(entry, "event", "dns") ? "lookup of"
                  : destination->udp                  ? "udp to"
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

static struct result try_again(const struct entry *entry, void *context, struct error *err)
{
    static const char *const events[] = {"dns", "connect", "packet", "http", NULL};
    CLEANUP(buffer_free) struct buffer words = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct replay *replay = context;
    struct destination destination;
    const struct bound *bound;

    TRY(bounds_find(replay->bounds, entry, &bound, err));
    if (!texts_contain(events, span_of(entry_text(entry, "event"))) ||
        !entry_text(entry, "verdict") || !was_decided_by_rules(entry) ||
        !entry_destination(entry, &destination) ||
        !(destination.port || entry_says(entry, "event", "dns")))
        return RESULT_OK;

    struct decision decision = decide(replay, entry, &destination);

    replay->decided += entry_count(entry);
    if (entry_says(entry, "verdict", verdict_text(decision.verdict)))
        return RESULT_OK;
    replay->different += entry_count(entry);
    describe(entry, &destination, decision, &words);
    text_as_ascii(&safe, buffer_span(&words));

    json_t *known = json_object_get(replay->differences, buffer_text(&safe));
    json_t *count = json_object_get(known, "count");

    if (known)
        json_integer_set(count, json_integer_value(count) + entry_count(entry));
    else if (json_object_size(replay->differences) < DIFFERENCES_MAX &&
             json_object_set_new(
                 replay->differences, buffer_text(&safe),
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

static void add_wider(json_t *wider, const struct rule *rule, const char *words,
                      struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *host = !rule ? "*"
                       : rule->kind == HOST_ADDRESS
                           ? arena_printf(arena, "%s", prefix_text(rule->prefix).text)
                           : arena_printf(arena, "%s", rule_host_pattern(rule).text);

    text_as_ascii(&text, span_of(words));
    arena->failed |= json_object_set_new(wider, buffer_text(&text),
                                         json_pack("{s:s, s:s, s:s, s:s, s:s*, s:s, s:i}", "was",
                                                   "deny", "now", "allow", "event", "policy",
                                                   "host", host, "rule", rule_text(rule), "reason",
                                                   buffer_text(&text), "count", 0)) < 0;
}

/* Observing allows everything, so widenings_find() does not count these. */
static void add_lifted_restrictions(json_t *wider, const struct policy *observed,
                                    const struct policy *policy, struct arena *arena)
{
    for (const struct rule *rule = policy->allow.first;
         rule && json_object_size(wider) < DIFFERENCES_MAX; rule = rule->next)
        if (rule_lifts_restriction(observed, policy, rule))
            add_wider(wider, rule,
                      arena_printf(arena, "do what '%s' allows, where the run had a narrower rule",
                                   rule->text),
                      arena);
}

/* The log shows only what was tried. What else the file would allow follows from the run's rules.
 */
static struct result compare_policies(const struct bounds *bounds, const struct sandbox *sandbox,
                                      json_t *wider, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};

    for (const struct bound *bound = bounds->first; bound; bound = bound->next) {
        if (!bound->is_recorded)
            continue;
        for (const struct widening *found = widenings_find(&bound->sandbox, sandbox, &arena);
             found && json_object_size(wider) < DIFFERENCES_MAX; found = found->next)
            add_wider(wider, found->rule, found->text, &arena);
        if (bound->sandbox.policy->observe)
            add_lifted_restrictions(wider, bound->sandbox.policy, sandbox->policy, &arena);
    }
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}

static void print_wider(json_t *wider, bool as_json, struct buffer *out)
{
    const char *words;
    json_t *difference;

    if (!as_json && json_object_size(wider))
        buffer_printf(out, "Unlike the run's own policy, the file lets the sandbox\n");
    json_object_foreach (wider, words, difference) {
        AUTO_FREE char *json = json_dumps(difference, JSON_COMPACT | JSON_ENSURE_ASCII);

        if (as_json && json)
            buffer_printf(out, "%s\n", json);
        else
            buffer_printf(out, "  %s\n", words);
    }
}

struct result audit_replay(const struct log_query *query, const struct sandbox *sandbox,
                           const struct host_config *config, bool as_json, struct buffer *out,
                           struct error *err)
{
    CLEANUP(bounds_free) struct bounds bounds = {config};
    json_auto_t *differences = json_object();
    json_auto_t *wider = json_object();
    struct replay replay = {sandbox->policy, &bounds, differences};
    const char *words;
    json_t *difference;

    TRY(logs_read(&(struct log_query){query->names, query->all,
                                      .events = (const char *[]){"start", "policy", NULL}},
                  bounds_note, &bounds, err));
    TRY(logs_read(query, try_again, &replay, err));
    TRY(compare_policies(&bounds, sandbox, wider, err));
    print_wider(wider, as_json, out);
    json_object_foreach (differences, words, difference) {
        AUTO_FREE char *json = json_dumps(difference, JSON_COMPACT | JSON_ENSURE_ASCII);

        if (as_json && json)
            buffer_printf(out, "%s\n", json);
        else
            buffer_printf(out, "%6lld x %s\n",
                          json_integer_value(json_object_get(difference, "count")), words);
    }
    if (!as_json)
        buffer_printf(
            out, "%lld of %lld decisions would differ%s\n", replay.different, replay.decided,
            json_object_size(differences) == DIFFERENCES_MAX ? "; not all are listed" : "");
    if (replay.unknown)
        notice("%lld connections were relayed unopened, so the log lacks the requests that this "
               "policy would check",
               replay.unknown);
    return out->failed ? error_no_memory(err) : RESULT_OK;
}
