#include "netd/upstream/records.h"

#include <ares.h>

#include "base/cleanup.h"
#include "policy/lookups.h"

/* Adds `data`, which is emptied for the next record. */
static void end_record(struct buffer *data, struct buffer *out)
{
    out->failed |= data->failed;
    if (data->len && out->len + 2 + data->len <= RECORDS_SIZE_MAX)
        buffer_add_prefixed(out, buffer_span(data), 2);
    data->len = 0;
}

/* A record that leads to something other than a host name is left out. The empty name says that
 * there is no such service (RFC 2782, RFC 7505). */
static void end_with_target(struct buffer *data, const char *target, struct buffer *out)
{
    char name[NAME_SIZE] = "";

    if (*target && result_failed(name_canonical(span_of(target), name))) {
        data->len = 0;
        return;
    }
    for (struct span rest = span_of(name); rest.len;)
        buffer_add_prefixed(data, span_split(&rest, '.'), 1);
    buffer_add_number(data, 0, 1);
    end_record(data, out);
}

/* apt would connect to the target and name the first host in its requests, which is domain
 * fronting to the gate. Without the record it uses that host itself. */
static bool leads_web_client_away(const char *name, const char *target)
{
    const char *host = lookup_host_of(name);

    return lookup_is_for_web_service(name) && strcmp(target, host) != 0 &&
           !name_is_below(target, host);
}

static int read_services(struct span reply, const char *name, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer data = {0};
    struct ares_srv_reply *first = NULL;
    int status = ares_parse_srv_reply((const uint8_t *)reply.data, (int)reply.len, &first);

    for (const struct ares_srv_reply *service = first; service; service = service->next) {
        if (leads_web_client_away(name, service->host))
            continue;
        buffer_add_number(&data, service->priority, 2);
        buffer_add_number(&data, service->weight, 2);
        buffer_add_number(&data, service->port, 2);
        end_with_target(&data, service->host, out);
    }
    ares_free_data(first);
    return status;
}

static int read_exchanges(struct span reply, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer data = {0};
    struct ares_mx_reply *first = NULL;
    int status = ares_parse_mx_reply((const uint8_t *)reply.data, (int)reply.len, &first);

    for (const struct ares_mx_reply *exchange = first; exchange; exchange = exchange->next) {
        buffer_add_number(&data, exchange->priority, 2);
        end_with_target(&data, exchange->host, out);
    }
    ares_free_data(first);
    return status;
}

static int read_texts(struct span reply, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer data = {0};
    struct ares_txt_ext *first = NULL;
    int status = ares_parse_txt_reply_ext((const uint8_t *)reply.data, (int)reply.len, &first);

    for (const struct ares_txt_ext *part = first; part; part = part->next) {
        buffer_add_prefixed(&data, span_bytes(part->txt, part->length), 1);
        if (!part->next || part->next->record_start)
            end_record(&data, out);
    }
    ares_free_data(first);
    return status;
}

int records_read(struct span reply, const char *name, uint16_t type, struct buffer *out)
{
    int status = type == DNS_TYPE_SRV  ? read_services(reply, name, out)
                 : type == DNS_TYPE_MX ? read_exchanges(reply, out)
                                       : read_texts(reply, out);

    return out->failed ? ARES_ENOMEM : status;
}
