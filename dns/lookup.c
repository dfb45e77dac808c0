/* Decides a DNS query, asks netd to resolve it if it is allowed, and replies. */
#include "dns/lookup.h"

enum {
    LOOKUPS_MAX = 2048,
    ADDRESS_RECORD_SIZE = 2 + sizeof(struct address),
};

struct dns_lookup {
    LIST_ENTRY(dns_lookup) link;
    struct resolver *resolver;
    struct waiter waiter;
    struct dns_requester requester;
    struct dns_query query;
};

static void lookup_free(struct dns_lookup *lookup)
{
    uplink_forget(lookup->resolver->setup.uplink, &lookup->waiter);
    LIST_REMOVE(lookup, link);
    lookup->resolver->lookup_count--;
    free(lookup);
}

/* Returns the records that netd found. A query for an address gets the name's stand-in instead,
 * which is written to `room`. */
static struct span records_for(const struct dns_lookup *lookup, const struct message *answer,
                               uint8_t room[ADDRESS_RECORD_SIZE])
{
    const struct dns_query *query = &lookup->query;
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
    struct dns_lookup *lookup = context;
    enum request_outcome outcome = answer->resolved.outcome;
    uint8_t room[ADDRESS_RECORD_SIZE];

    fd_close(&socket);
    lookup->query.is_denied = outcome == OUTCOME_DENIED;
    resolver_reply(lookup->resolver, &lookup->requester, &lookup->query,
                   outcome == OUTCOME_OK       ? RCODE_OK
                   : outcome == OUTCOME_FAILED ? RCODE_SERVER_FAILED
                                               : RCODE_NO_SUCH_NAME,
                   outcome == OUTCOME_OK ? records_for(lookup, answer, room) : SPAN(""));
    lookup_free(lookup);
}

static bool ask_netd(struct resolver *resolver, const struct dns_query *query,
                     const struct dns_requester *requester)
{
    struct dns_lookup *lookup =
        resolver->lookup_count < LOOKUPS_MAX ? malloc(sizeof *lookup) : NULL;
    struct message request = {.type = MESSAGE_RESOLVE,
                              .resolve = {.name = query->name,
                                          .type = query->type,
                                          .over_tcp = requester->stream != NULL}};

    if (!lookup)
        return false;
    *lookup = (struct dns_lookup){.resolver = resolver,
                                  .waiter = {.answered = on_resolved, .context = lookup},
                                  .requester = *requester,
                                  .query = *query};
    LIST_INSERT_HEAD(&resolver->lookups, lookup, link);
    resolver->lookup_count++;
    if (!result_failed(uplink_ask(resolver->setup.uplink, request, &lookup->waiter)))
        return true;
    lookup_free(lookup);
    return false;
}

static const char *proto_of(const struct dns_requester *requester)
{
    return requester->stream ? "tcp" : "udp";
}

void lookup_record_refusal(struct resolver *resolver, const char *proto, struct reason reason)
{
    uplink_record(resolver->setup.uplink,
                  &(struct audit_event){
                      .kind = EVENT_DNS, .has_verdict = true, .reason = reason, .proto = proto});
}

void lookup_start(struct resolver *resolver, struct span bytes,
                  const struct dns_requester *requester)
{
    struct decision decision = {.reason = reason_of(REASON_NOT_A_HOST_NAME)};
    struct dns_query query;
    bool wants_reply = query_parse(bytes, &query);

    if (!wants_reply || query.fault != RCODE_OK) {
        lookup_record_refusal(resolver, proto_of(requester), reason_of(REASON_NOT_A_QUERY));
        if (wants_reply)
            resolver_reply(resolver, requester, &query, query.fault, SPAN(""));
        else if (requester->stream)
            dns_stream_reply(requester->stream, SPAN(""));
        return;
    }
    if (query.name[0])
        decision =
            policy_decide_lookup(*resolver->setup.policy, query.name, query.type == DNS_TYPE_SRV);

    enum rcode rcode = decision_passes(decision) ? RCODE_OK : RCODE_NO_SUCH_NAME;

    query.is_denied = !decision_passes(decision);
    /* The remaining types get an empty answer. Some, such as HTTPS, would reveal real addresses,
     * and no client needs the others to connect. */
    if (decision_passes(decision) && query.class == DNS_CLASS_IN && lookup_type_text(query.type)) {
        if (ask_netd(resolver, &query, requester))
            return;
        decision = (struct decision){.reason = reason_of(REASON_TOO_MANY_LOOKUPS)};
        rcode = RCODE_SERVER_FAILED;
    } else if (decision.verdict == VERDICT_ALLOW) {
        decision.reason = reason_of(REASON_EMPTY_ANSWER);
    }

    struct dns_type_text type = query_type_text(&query);
    struct audit_event event = {.kind = EVENT_DNS,
                                .host = query.name[0] ? query.name : query.spelling,
                                .proto = proto_of(requester),
                                .qtype = type.text};

    event_set_decision(&event, decision);
    uplink_record(resolver->setup.uplink, &event);
    resolver_reply(resolver, requester, &query, rcode, SPAN(""));
}

void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream)
{
    for (struct dns_lookup *lookup = LIST_FIRST(&resolver->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        if (lookup->requester.stream == stream)
            lookup_free(lookup);
    }
}
