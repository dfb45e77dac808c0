/* Turns a record back into the question that the policy was asked. */
#include "audit/advice/attempt.h"

#include "base/buffer.h"

enum {
    STATUS_SWITCHING_PROTOCOLS = 101
};

bool entry_destination(const struct entry *entry, struct destination *destination)
{
    const char *name = entry_text(entry, "host");

    *destination = (struct destination){.port = (uint16_t)entry_number(entry, "port"),
                                        .udp = entry_has(entry, "proto", "udp")};
    if (entry_text(entry, "direction"))
        return false;
    return name ? !result_failed(name_canonical(span_of(name), destination->name))
                : address_parse(span_of(entry_text(entry, "ip")), &destination->address);
}

/* The log has no query values. git's first request tells a fetch from a push by such a value, so
 * the value is restored from the reason. */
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

    /* The log has at most one ref of a push: a ref that no rule allowed. */
    if (decision.is_push && decision_passes(decision) && span_starts_with(ref, SPAN("refs/")))
        return policy_decide_push(policy, destination, path, ref);
    return decision;
}
