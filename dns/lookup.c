#include "dns/lookup.h"

enum {
    LOOKUPS_MAX = 2048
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

static void on_resolved(const struct message *answer, int socket, void *context)
{
    struct lookup *lookup = context;
    const struct query *query = &lookup->query;
    const struct stand_in *stand_in =
        stand_in_by_name(lookup->resolver->setup.stand_ins, query->name);
    enum family family = query->type == DNS_TYPE_A ? FAMILY_IPV4 : FAMILY_IPV6;
    enum outcome outcome = answer->resolved.outcome;
    bool has_answer =
        outcome == OUTCOME_OK && stand_in &&
        (family == FAMILY_IPV4 ? answer->resolved.has_ipv4 : answer->resolved.has_ipv6);

    fd_close(&socket);
    resolver_reply(lookup->resolver, &lookup->asker, query,
                   outcome == OUTCOME_OK       ? RCODE_OK
                   : outcome == OUTCOME_FAILED ? RCODE_SERVER_FAILED
                                               : RCODE_NO_SUCH_NAME,
                   has_answer ? &stand_in->addresses[family] : NULL);
    lookup_free(lookup);
}

static bool ask_netd(struct resolver *resolver, const struct query *query,
                     const struct asker *asker)
{
    struct lookup *lookup = resolver->lookup_count < LOOKUPS_MAX ? malloc(sizeof *lookup) : NULL;
    struct type_text type = query_type_text(query);
    struct message request = {.type = MESSAGE_RESOLVE,
                              .resolve = {query->name, type.text, asker->stream != NULL}};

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

void lookup_record_refusal(struct resolver *resolver, bool over_tcp, const char *reason)
{
    uplink_record(resolver->setup.uplink, &(struct audit_event){.kind = EVENT_DNS,
                                                                .has_verdict = true,
                                                                .reason = reason,
                                                                .proto = over_tcp ? "tcp" : "udp"});
}

void lookup_start(struct resolver *resolver, struct span bytes, const struct asker *asker)
{
    struct decision decision = {.reason = "that is not a host name"};
    struct query query;
    bool wants_reply = query_parse(bytes, &query);

    if (!wants_reply || query.fault != RCODE_OK) {
        lookup_record_refusal(resolver, asker->stream, "that is not a DNS query");
        if (wants_reply)
            resolver_reply(resolver, asker, &query, query.fault, NULL);
        else if (asker->stream)
            dns_stream_reply(asker->stream, SPAN(""));
        return;
    }
    if (query.name[0])
        decision = policy_decide_name(*resolver->setup.policy, query.name);

    enum rcode rcode = decision_passes(decision) ? RCODE_OK : RCODE_NO_SUCH_NAME;

    /* Other types would be a way to carry data in, and nothing needs them to connect. */
    if (decision_passes(decision) && query.class == DNS_CLASS_IN &&
        (query.type == DNS_TYPE_A || query.type == DNS_TYPE_AAAA)) {
        if (ask_netd(resolver, &query, asker))
            return;
        decision = (struct decision){.reason = "too many lookups are under way"};
        rcode = RCODE_SERVER_FAILED;
    }

    struct type_text type = query_type_text(&query);
    struct audit_event event = {.kind = EVENT_DNS,
                                .host = query.name[0] ? query.name : query.spelling,
                                .proto = asker->stream ? "tcp" : "udp",
                                .qtype = type.text};

    event_set_decision(&event, decision);
    uplink_record(resolver->setup.uplink, &event);
    resolver_reply(resolver, asker, &query, rcode, NULL);
}

void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream)
{
    for (struct lookup *lookup = LIST_FIRST(&resolver->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        if (lookup->asker.stream == stream)
            lookup_free(lookup);
    }
}
