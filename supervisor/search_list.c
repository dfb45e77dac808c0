/* A name is a by-product if it is a search domain after a name that is allowed, or was asked for.
 */
#include "supervisor/search_list.h"

#define CLUSTER "cluster.local"

enum {
    ASKED_MAX = 4096
};

/* What precedes `domain` in `name`, or nothing. */
static struct span part_before(const char *name, struct span domain)
{
    struct span whole = span_of(name);

    domain.len -= span_ends_with(domain, SPAN("."));
    if (!domain.len || whole.len <= domain.len || !span_ends_with(whole, domain) ||
        name[whole.len - domain.len - 1] != '.')
        return SPAN("");
    return span_first(whole, whole.len - domain.len - 1);
}

static struct span without_last_label(struct span name)
{
    const char *dot = name.len ? memrchr(name.data, '.', name.len) : NULL;

    return span_first(name, dot ? (size_t)(dot - name.data) : 0);
}

static bool is_allowed(const struct policy *policy, struct span name)
{
    char text[NAME_SIZE];

    return name.len && span_to_string(name, text, sizeof text) &&
           policy_decide_name(policy, text).verdict == VERDICT_ALLOW;
}

static bool is_known(const struct search_list *list, const struct policy *policy, struct span name)
{
    return name.len && (table_get(&list->asked, name) || is_allowed(policy, name));
}

static void remember(struct search_list *list, struct span name)
{
    if (list->asked.count == ASKED_MAX)
        table_forget(&list->asked);
    if (name.len && result_failed(table_put(&list->asked, name, list)))
        return;
}

/* A pod's first search domain is NAMESPACE.svc.cluster.local, and a Service is one label before
 * that. */
static bool is_made_in_cluster(struct search_list *list, const struct policy *policy,
                               const char *name)
{
    struct span with_namespace = part_before(name, SPAN(CLUSTER_DOMAIN));
    struct span service = without_last_label(with_namespace);
    bool is_service = service.len && !span_find(service, SPAN(".")) &&
                      !is_allowed(policy, service) && !is_known(list, policy, with_namespace);

    if (is_service || span_find(service, SPAN(".")))
        remember(list, service);
    return !is_service;
}

bool search_list_made(struct search_list *list, const struct policy *policy, const char *name)
{
    if (name_is_below(name, CLUSTER))
        return is_made_in_cluster(list, policy, name);
    for (struct span domains = span_of(list->domains); domains.len;)
        if (is_known(list, policy, part_before(name, span_split(&domains, ' '))))
            return true;
    remember(list, span_of(name));
    return false;
}

void search_list_free(struct search_list *list)
{
    table_forget(&list->asked);
}
