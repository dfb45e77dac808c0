/* Compares a name in SNI or Host with the full name that a DNS search list made of it. */
#include "tls-mitm/transport/short_names.h"

enum shortening shortening_of(const struct connection *connection, const char *name)
{
    const char *full = connection->destination.name;
    size_t len = strlen(name);
    enum shortening found = SHORTENING_NONE;

    if (strncmp(full, name, len) != 0 || full[len] != '.')
        return SHORTENING_NONE;
    if (name_is_below(full, CLUSTER_DOMAIN))
        return SHORTENING_IN_CLUSTER;
    for (struct span list = span_of(connection->proxy->search_list); list.len;) {
        char domain[NAME_SIZE];

        if (result_failed(name_canonical(span_split(&list, ' '), domain)))
            continue;
        if (span_starts_with(span_of(domain), SPAN("svc.")) && name_is_below(full, domain))
            return SHORTENING_IN_CLUSTER;
        if (strcmp(full + len + 1, domain) == 0)
            found = SHORTENING_BY_SEARCH;
    }
    return found;
}
