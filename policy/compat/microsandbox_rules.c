/* microsandbox's network rules: TARGET[:PROTOCOL[:PORTS]]. */
#include "policy/compat/draft.h"
#include "policy/compat/rule_lists.h"
#include "policy/policy.h"

struct microsandbox_rule {
    struct import_draft *draft;
    const struct node *node;
    struct span target;
    struct traffic traffic;
    bool is_allowed;
    json_t *list;
};

static struct result parse_rule(struct microsandbox_rule *rule)
{
    struct span rest = span_trim(span_of(node_text(rule->node)));
    bool in_brackets = span_starts_with(rest, SPAN("["));

    rest = span_after(rest, in_brackets);
    rule->target = span_split(&rest, in_brackets ? ']' : ':');
    rest = span_after(rest, in_brackets);

    struct span protocol = span_split(&rest, ':');
    bool is_any = protocol.len == 0 || span_is(protocol, "any");

    rule->traffic.tcp = is_any || span_is(protocol, "tcp");
    rule->traffic.udp = is_any || span_is(protocol, "udp");
    if (rest.len && !span_is(rest, "any"))
        rule->traffic.ports = arena_printf(&rule->draft->arena, "%.*s", SPAN_FORMAT(rest));
    if (rule->target.len == 0 || (!rule->traffic.tcp && !rule->traffic.udp &&
                                  !span_is(protocol, "icmpv4") && !span_is(protocol, "icmpv6")))
        return node_error(rule->node, rule->draft->err,
                          "microsandbox would refuse this rule; write it as TARGET:PROTOCOL:PORTS, "
                          "such as example.com:tcp:443");
    return RESULT_OK;
}

/* microsandbox's resolver is at port 53 of the host. */
static bool decides_lookups(const struct microsandbox_rule *rule)
{
    struct span last = span_of(rule->traffic.ports ? rule->traffic.ports : "53");
    struct span first = span_split(&last, '-');
    uint64_t port = 0;

    return span_is(rule->target, "dns") ||
           ((span_is(rule->target, "any") || span_is(rule->target, "host")) && rule->traffic.udp &&
            span_to_number(first, PORT_DNS, &port) &&
            span_to_number(last.len ? last : first, UINT16_MAX, &port) && port >= PORT_DNS);
}

/* keyweir would read a port, a path or a '*' in the text, and gives host.internal its own
 * meaning. */
static bool is_ordinary_name(struct span text)
{
    char name[NAME_SIZE];

    return !result_failed(name_canonical(text, name)) && strcmp(name, HOST_INTERNAL) != 0;
}

/* microsandbox's wildcard also matches the domain itself, and a bare "*" matches nothing. */
json_t *import_microsandbox_hosts(struct import_draft *draft, const struct node *list)
{
    json_t *hosts = json_array();

    ITEMS_FOREACH (item, list) {
        const char *text = node_text(item);
        const char *domain = span_starts_with(span_of(text), SPAN("*.")) ? text + 2 : text;

        if (!draft_can_use(draft, item))
            continue;
        if (!is_ordinary_name(span_of(domain))) {
            draft_note_loss(draft, item,
                            "\"%s\" is left out, since it matches no host there either", text);
            continue;
        }
        if (domain != text)
            json_array_append_new(hosts, json_string(domain));
        json_array_append_new(hosts, json_string(text));
    }
    return hosts;
}

/* False if the target is no group. */
static bool add_group(const struct microsandbox_rule *rule)
{
    static const char *const unreachable[] = {"meta", "loopback", "link-local", "multicast", NULL};
    bool is_any = span_is(rule->target, "any");
    bool is_never = is_any || texts_contain(unreachable, rule->target);
    bool is_public = is_any || span_is(rule->target, "public");
    bool is_private = is_any || span_is(rule->target, "private");
    bool is_host = is_any || span_is(rule->target, "host");

    if (is_public)
        (rule->is_allowed ? allow_public : block_public)(rule->list, rule->traffic);
    if (is_private)
        (rule->is_allowed ? allow_private : block_private)(rule->list, rule->traffic);
    if (is_host)
        (rule->is_allowed ? allow_host : block_host)(rule->list, HOST_INTERNAL, rule->traffic);
    if (is_never && rule->is_allowed)
        draft_note_loss(rule->draft, rule->node,
                        "link-local, metadata and multicast addresses stay out of reach, as do the "
                        "host's own but for " HOST_INTERNAL);
    if (span_is(rule->target, "dns") && rule->is_allowed)
        draft_note_loss(rule->draft, rule->node,
                        "'dns' is left out: only allowed names are looked up");
    return is_never || is_public || is_private || is_host || span_is(rule->target, "dns");
}

static void add_name(const struct microsandbox_rule *rule)
{
    struct span name = rule->target;
    size_t suffix_mark = span_starts_with(name, SPAN("*."))        ? strlen("*.")
                         : span_starts_with(name, SPAN("suffix=")) ? strlen("suffix=")
                                                                   : 0;

    name =
        span_after(name, span_starts_with(name, SPAN("domain=")) ? strlen("domain=") : suffix_mark);
    if (rule->is_allowed && !is_ordinary_name(name)) {
        draft_note_loss(rule->draft, rule->node,
                        "this rule is left out: it matches no host there either");
        return;
    }
    /* microsandbox's wildcard also matches the domain itself. Any denial of a name denies its
     * lookup. */
    for (int below = 0; below <= (suffix_mark != 0); below++) {
        const char *host =
            arena_printf(&rule->draft->arena, "%s%.*s", below ? "*." : "", SPAN_FORMAT(name));

        if (rule->is_allowed)
            allow_host(rule->list, host, rule->traffic);
        else
            block_host(rule->list, host, ALL_TRAFFIC);
    }
}

struct result import_microsandbox_rule(struct import_draft *draft, const struct node *node,
                                       json_t *list, enum rule_use use, bool *covers_dns)
{
    bool is_allowed = use == USE_ALLOW;
    json_auto_t *added = json_array();
    json_auto_t *trial = json_pack("{s:{s:O}}", "network", is_allowed ? "allow" : "block", added);
    struct microsandbox_rule rule = {
        .draft = draft, .node = node, .is_allowed = is_allowed, .list = added};
    struct prefix range;
    struct error why;

    TRY(parse_rule(&rule));
    if (is_allowed && !rule.traffic.tcp && !rule.traffic.udp)
        draft_note_loss(draft, node, "this rule is left out: only TCP and UDP can be allowed");
    if (span_is(rule.target, "*"))
        return node_error(node, draft->err, "microsandbox would refuse this rule; write 'any'");
    *covers_dns |= decides_lookups(&rule);
    if (prefix_parse(rule.target, &range))
        (is_allowed ? allow_range : block_range)(added, range, rule.traffic);
    else if (!add_group(&rule))
        add_name(&rule);
    if (draft_is_valid(trial, &why))
        json_array_extend(list, added);
    else if (is_allowed)
        draft_note_loss(draft, node, "this rule is left out: %s", why.text);
    else
        return node_error(node, draft->err,
                          "this denial cannot be carried over, and without it more would be "
                          "allowed: %s",
                          why.text);
    return RESULT_OK;
}
