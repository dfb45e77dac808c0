/* A sandbox's lookup: decided, resolved, screened, recorded, and answered with a stand-in. */
#include "netd/broker.h"
#include "vault/exposure.h"

enum {
    LOOKUPS_MAX = 4096
};

struct lookup {
    LIST_ENTRY(lookup) link;
    struct broker *broker;
    uint32_t id;
    struct destination destination;
    uint16_t type;
    bool over_tcp;
    struct name_request request;
};

/* The distinct names that were looked up under one wildcard. */
struct wildcard {
    struct table names;
    bool has_finding;
};

struct decision screen_addresses(struct broker *broker, const struct destination *destination,
                                 struct address *addresses, size_t *count)
{
    struct decision refusal = {.reason = reason_of(REASON_OWN_ADDRESSES_UNKNOWN)};
    size_t offered = *count;
    struct error err;

    *count = 0;
    if (result_failed(own_addresses_update(&broker->own, destination->port != PORT_ANY, &err)))
        return refusal;
    for (size_t i = 0; i < offered; i++) {
        struct decision decision = policy_screen(broker->policy, destination, addresses[i],
                                                 broker->own.list, broker->own.count);

        if (decision_passes(decision))
            addresses[(*count)++] = addresses[i];
        else if (i == 0)
            refusal = decision;
    }
    return *count || offered == 0 ? (struct decision){.verdict = VERDICT_ALLOW} : refusal;
}

bool proxy_resolves(const struct broker *broker, const struct destination *destination)
{
    return destination->name[0] && broker->upstream.proxy.resolves_names &&
           upstream_uses_proxy(&broker->upstream, destination);
}

static void lookup_free(struct lookup *lookup)
{
    names_cancel(&lookup->request);
    LIST_REMOVE(lookup, link);
    lookup->broker->lookup_count--;
    free(lookup);
}

static struct decision decide(const struct lookup *lookup)
{
    return policy_decide_lookup(lookup->broker->policy, lookup->destination.name,
                                lookup->type == DNS_TYPE_SRV);
}

static void answer(struct lookup *lookup, struct decision decision,
                   const struct resolution *resolution, struct message reply)
{
    struct broker *broker = lookup->broker;
    struct audit_event event = {.kind = EVENT_DNS,
                                .host = lookup->destination.name,
                                .proto = lookup->over_tcp ? "tcp" : "udp",
                                .qtype = lookup_type_text(lookup->type),
                                .answers = resolution->addresses,
                                .answer_count = resolution->count};

    event_set_decision(&event, decision);
    if (decision_passes(decision) && resolution->fault)
        event.reason = reason_of(resolution->fault);
    if (!decision_passes(decision) && reply.resolved.outcome != OUTCOME_FAILED)
        reply.resolved.outcome = OUTCOME_DENIED;
    audit_add(broker->log, &event);
    reply.type = MESSAGE_RESOLVED;
    reply.id = lookup->id;
    gate_send_once_logged(broker, &reply);
    lookup_free(lookup);
}

static void on_resolved(const struct resolution *resolution, void *context)
{
    struct lookup *lookup = context;
    struct broker *broker = lookup->broker;
    struct resolution usable = *resolution;
    /* The policy may have been replaced while we waited. */
    struct decision decision = decide(lookup);
    struct decision screened =
        screen_addresses(broker, &lookup->destination, usable.addresses, &usable.count);
    struct message reply = {.resolved = {.outcome = resolution->outcome}};
    enum reason_code fault = REASON_NONE;

    reply.resolved.has_ipv4 = reply.resolved.has_ipv6 =
        proxy_resolves(broker, &lookup->destination);
    for (size_t i = 0; i < usable.count; i++)
        *(address_is_ipv4(usable.addresses[i]) ? &reply.resolved.has_ipv4
                                               : &reply.resolved.has_ipv6) = true;
    /* A stand-in of either family leads to all of the name's addresses. */
    if (broker->link_lacks_ipv6 && reply.resolved.has_ipv6) {
        reply.resolved.has_ipv4 = true;
        reply.resolved.has_ipv6 = false;
    }
    if (decision_passes(decision) && !decision_passes(screened))
        decision = screened;
    if (decision_passes(decision) && (reply.resolved.has_ipv4 || reply.resolved.has_ipv6))
        fault = stand_in_give(broker, lookup->destination.name);
    answer(lookup, fault ? (struct decision){.reason = reason_of(fault)} : decision, resolution,
           reply);
}

static void on_records(const struct resolution *resolution, void *context)
{
    answer(context, decide(context), resolution,
           (struct message){
               .resolved = {.outcome = resolution->outcome, .records = resolution->records}});
}

/* The host whose records these are. */
static struct destination owner_of(const struct lookup *lookup)
{
    struct destination owner = lookup->destination;
    const char *host = lookup_host_of(lookup->destination.name);

    if (decision_passes(policy_decide_name(lookup->broker->policy, host)))
        span_to_string(span_of(host), owner.name, sizeof owner.name);
    return owner;
}

/* A name that resolves to a refused address gets no records of any other type either. */
static void on_owner_resolved(const struct resolution *resolution, void *context)
{
    struct lookup *lookup = context;
    struct destination owner = owner_of(lookup);
    struct resolution usable = *resolution;
    struct decision decision = decide(lookup);

    if (decision_passes(decision))
        decision = screen_addresses(lookup->broker, &owner, usable.addresses, &usable.count);
    if (!decision_passes(decision)) {
        answer(lookup, decision, resolution, (struct message){0});
    } else if (resolution->outcome == OUTCOME_FAILED) {
        on_records(resolution, lookup);
    } else {
        lookup->request.resolved = on_records;
        names_find_records(lookup->broker->names, lookup->destination.name, lookup->type,
                           &lookup->request);
    }
}

static void find_records(struct lookup *lookup, struct decision decision)
{
    struct destination owner = owner_of(lookup);
    /* apt asks this before each download, and under an exact rule it could use no answer. */
    bool is_needless = lookup_is_for_web_service(lookup->destination.name) && decision.rule &&
                       !rule_is_wildcard(decision.rule);

    lookup->request.resolved = on_owner_resolved;
    if (is_needless || proxy_resolves(lookup->broker, &owner) ||
        strcmp(owner.name, HOST_INTERNAL) == 0)
        on_records(&(struct resolution){.outcome = OUTCOME_OK}, lookup);
    else
        names_resolve(lookup->broker->names, owner.name, &lookup->request);
}

static struct wildcard *wildcard_for(struct broker *broker, const char *rule)
{
    struct wildcard *wildcard = table_get(&broker->wildcards, span_of(rule));

    if (!wildcard && (wildcard = calloc(1, sizeof *wildcard)) &&
        result_failed(table_put(&broker->wildcards, span_of(rule), wildcard)))
        free(MOVE(wildcard));
    return wildcard;
}

/* Distinct names are limited, because they can carry data to whoever runs a domain's DNS server. */
struct decision lookups_count_name(struct broker *broker, const char *name,
                                   struct decision decision)
{
    uint32_t max = policy_names_limit(broker->policy, decision.rule);

    if (!decision_passes(decision) || max == 0)
        return decision;

    struct wildcard *wildcard = wildcard_for(broker, rule_text(decision.rule));
    struct decision refusal = {.rule = decision.rule, .reason = reason_of(REASON_LIMIT_NAMES)};

    if (!wildcard)
        return refusal;
    if (table_get(&wildcard->names, span_of(name)) ||
        (wildcard->names.count < max &&
         !result_failed(table_put(&wildcard->names, span_of(name), wildcard))))
        return decision;
    if (!wildcard->has_finding)
        audit_add(broker->log, &(struct audit_event){.kind = EVENT_FINDING,
                                                     .finding = FINDING_LIMIT_NAMES,
                                                     .severity = SEVERITY_HIGH,
                                                     .host = name,
                                                     .rule = rule_text(decision.rule),
                                                     .reason = refusal.reason});
    wildcard->has_finding = true;
    return refusal;
}

bool secret_stops_name(struct broker *broker, const char *name)
{
    struct audit_event finding = {.host = name};
    struct gravest found = {0};

    if (!exposure_search_name(&broker->leases, span_of(name), exposure_note_gravest, &found))
        return true;
    if (found.lease) {
        exposure_describe(found, &finding);
        audit_add(broker->log, &finding);
    }
    return found.is_stopped;
}

struct result lookup_handle(struct broker *broker, const struct message *message)
{
    static const struct resolution nothing = {.outcome = OUTCOME_OK};
    const char *name = message->resolve.name;
    struct lookup *lookup = calloc(1, sizeof *lookup);

    if (!lookup)
        return RESULT_FAILED;
    *lookup = (struct lookup){.broker = broker,
                              .id = message->id,
                              .type = message->resolve.type,
                              .over_tcp = message->resolve.over_tcp,
                              .request = {.resolved = on_resolved, .context = lookup}};
    span_to_string(span_of(name), lookup->destination.name, sizeof lookup->destination.name);
    LIST_INSERT_HEAD(&broker->lookups, lookup, link);
    /* The gate's own limit does not count lookups whose TCP connection has closed. */
    if (broker->lookup_count++ >= LOOKUPS_MAX) {
        answer(lookup, (struct decision){.reason = reason_of(REASON_TOO_MANY_LOOKUPS)}, &nothing,
               (struct message){.resolved = {.outcome = OUTCOME_FAILED}});
        return RESULT_OK;
    }

    struct decision decision = secret_stops_name(broker, name)
                                   ? (struct decision){.reason = reason_of(REASON_SECRET_IN_NAME)}
                                   : lookups_count_name(broker, name, decide(lookup));

    if (!decision_passes(decision) || broker->is_cut_off)
        answer(lookup, decision, &nothing, (struct message){0});
    else if (lookup->type != DNS_TYPE_A && lookup->type != DNS_TYPE_AAAA)
        find_records(lookup, decision);
    else if (proxy_resolves(broker, &lookup->destination))
        on_resolved(&nothing, lookup);
    else
        names_resolve(broker->names, name, &lookup->request);
    return RESULT_OK;
}

static void wildcard_free(void *value)
{
    table_clear(&((struct wildcard *)value)->names, NULL);
    free(value);
}

void lookups_forget_names(struct broker *broker)
{
    table_clear(&broker->wildcards, wildcard_free);
}

/* Their queries have gone upstream, so they are recorded even without an answer. */
void lookups_cancel_all(struct broker *broker)
{
    static const struct resolution unanswered = {.outcome = OUTCOME_FAILED,
                                                 .fault = REASON_LOOKUP_CANCELLED};

    for (struct lookup *lookup = LIST_FIRST(&broker->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        answer(lookup, decide(lookup), &unanswered,
               (struct message){.resolved = {.outcome = OUTCOME_FAILED}});
    }
}
