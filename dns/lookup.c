#include "dns/lookup.h"

enum {
    LOOKUPS_MAX = 2048,
    ADDRESS_RECORD_SIZE = 2 + sizeof(struct address),
};

struct lookup {
    LIST_ENTRY(lookup) link;
    struct resolver *resolver;
    struct waiter waiter;
    struct asker asker;
    struct query query;
};

static void lookup_free(struct lookup *lookup)
{
    uplink_forget(lookup->resolver->setup.uplink, &lookup->waiter);
    LIST_REMOVE(lookup, link);
    lookup->resolver->lookup_count--;
    free(lookup);
}

/* What netd found; but for an address, the name's stand-in, which is written to `room`. */
static struct span records_for(const struct lookup *lookup, const struct message *answer,
                               uint8_t room[ADDRESS_RECORD_SIZE])
{
    const struct query *query = &lookup->query;
    bool is_ipv4 = query->type == DNS_TYPE_A;

    if (!is_ipv4 && query->type != DNS_TYPE_AAAA)
        return answer->resolved.records;

    const struct stand_in *stand_in =
        stand_in_by_name(lookup->resolver->setup.stand_ins, query->name);
    size_t skipped = is_ipv4 ? IPV4_OFFSET : 0;

    if (!stand_in || !(is_ipv4 ? answer->resolved.has_ipv4 : answer->resolved.has_ipv6))
        return SPAN("");
    room[0] = 0;
    room[1] = (uint8_t)(sizeof(struct address) - skipped);
    memcpy(room + 2, stand_in->addresses[is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6].bytes + skipped,
           room[1]);
    return span_bytes(room, ADDRESS_RECORD_SIZE - skipped);
}

static void on_resolved(const struct message *answer, int socket, void *context)
{
    struct lookup *lookup = context;
    enum outcome outcome = answer->resolved.outcome;
    uint8_t room[ADDRESS_RECORD_SIZE];

    fd_close(&socket);
    resolver_reply(lookup->resolver, &lookup->asker, &lookup->query,
                   outcome == OUTCOME_OK       ? RCODE_OK
                   : outcome == OUTCOME_FAILED ? RCODE_SERVER_FAILED
                                               : RCODE_NO_SUCH_NAME,
                   outcome == OUTCOME_OK ? records_for(lookup, answer, room) : SPAN(""));
    lookup_free(lookup);
}

static bool ask_netd(struct resolver *resolver, const struct query *query,
                     const struct asker *asker)
{
    struct lookup *lookup = resolver->lookup_count < LOOKUPS_MAX ? malloc(sizeof *lookup) : NULL;
    struct message request = {.type = MESSAGE_RESOLVE,
                              .resolve = {query->name, query->type, asker->stream != NULL}};

    if (!lookup)
        return false;
    *lookup = (struct lookup){
        .resolver = resolver, .waiter = {on_resolved, lookup}, .asker = *asker, .query = *query};
    LIST_INSERT_HEAD(&resolver->lookups, lookup, link);
    resolver->lookup_count++;
    if (!result_failed(uplink_ask(resolver->setup.uplink, request, &lookup->waiter)))
        return true;
    lookup_free(lookup);
    return false;
}

void lookup_record_refusal(struct resolver *resolver, bool over_tcp, struct reason reason)
{
    uplink_record(resolver->setup.uplink, &(struct audit_event){.kind = EVENT_DNS,
                                                                .has_verdict = true,
                                                                .reason = reason,
                                                                .proto = over_tcp ? "tcp" : "udp"});
}

void lookup_start(struct resolver *resolver, struct span bytes, const struct asker *asker)
{
    struct decision decision = {.reason = reason_of(REASON_NOT_A_HOST_NAME)};
    struct query query;
    bool wants_reply = query_parse(bytes, &query);

    if (!wants_reply || query.fault != RCODE_OK) {
        lookup_record_refusal(resolver, asker->stream, reason_of(REASON_NOT_A_QUERY));
        if (wants_reply)
            resolver_reply(resolver, asker, &query, query.fault, SPAN(""));
        else if (asker->stream)
            dns_stream_reply(asker->stream, SPAN(""));
        return;
    }
    if (query.name[0])
        decision =
            policy_decide_lookup(*resolver->setup.policy, query.name, query.type == DNS_TYPE_SRV);

    enum rcode rcode = decision_passes(decision) ? RCODE_OK : RCODE_NO_SUCH_NAME;

    /* Other types give real addresses away, as HTTPS does, or no client needs them to connect. */
    if (decision_passes(decision) && query.class == DNS_CLASS_IN && lookup_type_text(query.type)) {
        if (ask_netd(resolver, &query, asker))
            return;
        decision = (struct decision){.reason = reason_of(REASON_TOO_MANY_LOOKUPS)};
        rcode = RCODE_SERVER_FAILED;
    } else if (decision.verdict == VERDICT_ALLOW) {
        decision.reason = reason_of(REASON_EMPTY_ANSWER);
    }

    struct type_text type = query_type_text(&query);
    struct audit_event event = {.kind = EVENT_DNS,
                                .host = query.name[0] ? query.name : query.spelling,
                                .proto = asker->stream ? "tcp" : "udp",
                                .qtype = type.text};

    event_set_decision(&event, decision);
    uplink_record(resolver->setup.uplink, &event);
    resolver_reply(resolver, asker, &query, rcode, SPAN(""));
}

void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream)
{
    for (struct lookup *lookup = LIST_FIRST(&resolver->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        if (lookup->asker.stream == stream)
            lookup_free(lookup);
    }
}
