#include "netd/upstream/names.h"

#include <ares.h>
#include <arpa/nameser.h>

#include "base/clock.h"
#include "netd/upstream/outbound.h"
#include "netd/upstream/records.h"

enum {
    TRY_TIMEOUT_MS = 1500,
    TRIES = 2,
    TTL_MAX_S = 300,
    ABSENCE_TTL_S = 1,
    KEPT_MAX = 8192,
    ADDRESSES = 0, /* in place of a type: A and AAAA */
    TIMEOUT_POLL_US = 100 * 1000,
};

struct cache_entry {
    struct names *names;
    struct resolution resolution;
    uint64_t expires_ms;
    unsigned generation; /* of the host's files, when it was asked for */
    bool is_asking;
    LIST_HEAD(, name_request) requests;
    SLIST_ENTRY(cache_entry) next_interrupted;
    TAILQ_ENTRY(cache_entry) by_use;
    uint16_t type;
    char name[];
};

/* The host's search list applies only to names with one label. */
enum lookup_style {
    AS_IT_IS,
    WITH_SEARCH_LIST,
    STYLE_COUNT
};

struct names {
    struct event_base *loop;
    const struct upstream *upstream;
    ares_channel channels[STYLE_COUNT];
    struct table entries;
    TAILQ_HEAD(, cache_entry) by_use; /* the least recently used first */
    struct table sockets;             /* their events, by descriptor */
    struct event *timer;
    size_t asking_count;
    struct resolver_files (*stat_files)(void);
    uint64_t files_checked_ms;
    struct resolver_files files;
    unsigned generation; /* counts their changes, each of which outdates every answer */
    unsigned depth;      /* of calls into c-ares, during which no channel may be closed */
    bool is_switching;
    SLIST_HEAD(, cache_entry) interrupted; /* by a switch to other resolvers */
};

static void follow_resolver_files(struct names *names);

static void process(struct names *names, ares_socket_t readable, ares_socket_t writable)
{
    names->depth++;
    for (size_t i = 0; i < STYLE_COUNT; i++)
        if (names->channels[i])
            ares_process_fd(names->channels[i], readable, writable);
    names->depth--;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct names *names = context;

    if (what & EV_TIMEOUT)
        follow_resolver_files(names);
    process(names, what & EV_READ ? fd : ARES_SOCKET_BAD, what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    if (names->asking_count == 0)
        event_del(names->timer);
}

/* If an event cannot be had, the lookup runs out of time. */
static void on_socket_change(void *context, ares_socket_t fd, int readable, int writable)
{
    struct names *names = context;
    struct span key = span_bytes(&fd, sizeof fd);
    struct event *event = table_remove(&names->sockets, key);

    if (event)
        event_free(event);
    if (!readable && !writable)
        return;
    event = event_new(names->loop, fd,
                      (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0) | EV_PERSIST, on_event,
                      names);
    if (event &&
        (event_add(event, NULL) < 0 || result_failed(table_put(&names->sockets, key, event))))
        event_free(event);
}

static int on_new_socket(ares_socket_t fd, int type, void *context)
{
    (void)type, (void)context;
    return outbound_adopt(fd) ? ARES_SUCCESS : -1;
}

static int open_channel(struct names *names, enum lookup_style style)
{
    CLEANUP(buffer_free) struct buffer servers = {0};
    const struct upstream *upstream = names->upstream;
    size_t server_count = style == AS_IT_IS ? upstream->dns_count : 0;
    struct ares_options options = {.timeout = TRY_TIMEOUT_MS,
                                   .tries = TRIES,
                                   .lookups = server_count ? "b" : "fb",
                                   .resolvconf_path = (char *)resolver_paths.resolv_conf,
                                   .sock_state_cb = on_socket_change,
                                   .sock_state_cb_data = names};
    int status = ares_init_options(&names->channels[style], &options,
                                   ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                                       ARES_OPT_RESOLVCONF | ARES_OPT_SOCK_STATE_CB |
                                       (style == AS_IT_IS ? ARES_OPT_DOMAINS : 0));

    if (status == ARES_SUCCESS)
        ares_set_socket_configure_callback(names->channels[style], on_new_socket, NULL);
    for (size_t i = 0; i < server_count; i++)
        buffer_printf(&servers, "%s%s", i ? "," : "", endpoint_text(upstream->dns[i]).text);
    if (status == ARES_SUCCESS && server_count) {
        status = servers.failed
                     ? ARES_ENOMEM
                     : ares_set_servers_ports_csv(names->channels[style], buffer_text(&servers));
        if (status != ARES_SUCCESS)
            ares_destroy(MOVE(names->channels[style]));
    }
    return status;
}

/* All at once, so that each has read resolv.conf while that was there. */
static int open_channels(struct names *names)
{
    int status = ARES_SUCCESS;

    for (enum lookup_style style = 0; style < STYLE_COUNT && status == ARES_SUCCESS; style++)
        if (!names->channels[style])
            status = open_channel(names, style);
    return status;
}

static void close_channels(struct names *names)
{
    names->depth++;
    for (size_t i = 0; i < STYLE_COUNT; i++)
        if (names->channels[i])
            ares_destroy(MOVE(names->channels[i]));
    names->depth--;
}

/* Each family may fill half, so that a long list of one leaves room for the other. */
static int take_addresses(const struct ares_addrinfo *answer, struct resolution *resolution)
{
    size_t per_family[2] = {0};
    struct endpoint endpoint;
    int ttl = TTL_MAX_S;

    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
        ttl = alias->ttl < ttl ? alias->ttl : ttl;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        if (!endpoint_from_socket(node->ai_addr, &endpoint) ||
            per_family[address_is_ipv4(endpoint.address)]++ >= ADDRESSES_MAX / 2)
            continue;
        resolution->addresses[resolution->count++] = endpoint.address;
        ttl = node->ai_ttl < ttl ? node->ai_ttl : ttl;
    }
    return ttl < 0 ? 0 : ttl;
}

/* `resolution` has what was found, if `status` says that anything was. */
static void complete_query(struct cache_entry *entry, int status, struct resolution resolution,
                           int ttl)
{
    entry->names->asking_count--;
    if (entry->names->is_switching) {
        SLIST_INSERT_HEAD(&entry->names->interrupted, entry, next_interrupted);
        return;
    }
    if (status == ARES_ENOTFOUND)
        resolution =
            (struct resolution){.outcome = OUTCOME_NO_SUCH_NAME, .fault = REASON_NO_SUCH_NAME};
    else if (status != ARES_SUCCESS && status != ARES_ENODATA)
        resolution = (struct resolution){.outcome = OUTCOME_FAILED,
                                         .fault = status == ARES_ETIMEOUT ? REASON_RESOLVER_SILENT
                                                                          : REASON_RESOLVER_FAILED};
    entry->expires_ms = 0;
    if (entry->type == ADDRESSES && resolution.outcome != OUTCOME_FAILED) {
        entry->resolution = resolution;
        entry->expires_ms = clock_ms() + (uint64_t)ttl * 1000;
    }
    /* A request that one of these makes for the same name joins the list, and gets this answer. */
    for (struct name_request *request; (request = LIST_FIRST(&entry->requests));) {
        names_cancel(request);
        request->resolved(&resolution, request->context);
    }
    entry->is_asking = false;
}

static void on_addresses(void *entry, int status, int timeouts, struct ares_addrinfo *answer)
{
    struct resolution resolution = {.outcome = OUTCOME_OK};
    int ttl = status == ARES_SUCCESS ? take_addresses(answer, &resolution) : ABSENCE_TTL_S;

    (void)timeouts;
    if (answer)
        ares_freeaddrinfo(answer);
    complete_query(entry, status, resolution, ttl);
}

static void on_records(void *context, int status, int timeouts, unsigned char *reply, int len)
{
    CLEANUP(buffer_free) struct buffer records = {0};
    struct cache_entry *entry = context;

    (void)timeouts;
    if (status == ARES_SUCCESS)
        status = records_read(span_bytes(reply, (size_t)len), entry->name, entry->type, &records);
    complete_query(entry, status,
                   (struct resolution){.outcome = OUTCOME_OK, .records = buffer_span(&records)}, 0);
}

static void ask(struct names *names, struct cache_entry *entry)
{
    const char *name = entry->name;
    /* Sorting would connect a socket to each address, before it is screened. */
    const struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT | (resolver_paths.folder ? ARES_AI_ENVHOSTS : 0),
        .ai_family = AF_UNSPEC,
        .ai_socktype = SOCK_STREAM};
    enum lookup_style style =
        strchr(name, '.') || (names->upstream->dns_count && !names->upstream->dns_lacks_short_names)
            ? AS_IT_IS
            : WITH_SEARCH_LIST;
    int status = open_channels(names);

    entry->generation = names->generation;
    entry->is_asking = true;
    if (names->asking_count++ == 0)
        event_add(names->timer, &(struct timeval){.tv_usec = TIMEOUT_POLL_US});
    names->depth++;
    if (status != ARES_SUCCESS)
        complete_query(entry, status, (struct resolution){0}, 0);
    else if (entry->type == ADDRESSES)
        ares_getaddrinfo(names->channels[style], name, NULL, &hints, on_addresses, entry);
    else
        ares_search(names->channels[style], name, ns_c_in, entry->type, on_records, entry);
    names->depth--;
}

/* c-ares reads resolv.conf only when a channel is opened. Lookups that are under way are asked
 * again, since the old resolver may be out of reach by now. */
static void follow_resolver_files(struct names *names)
{
    const struct upstream *upstream = names->upstream;

    if (names->depth || (upstream->dns_count && !upstream->dns_lacks_short_names))
        return;
    /* A flood of lookups costs one check in a millisecond, not one each. */
    if (names->files_checked_ms == clock_ms())
        return;
    names->files_checked_ms = clock_ms();

    enum resolver_change change = resolver_files_update(&names->files, names->stat_files());

    names->generation += change != RESOLVER_UNCHANGED;
    if (change != RESOLVER_NEW_SETTINGS)
        return;
    names->is_switching = true;
    close_channels(names);
    names->is_switching = false;
    for (struct cache_entry *entry; (entry = SLIST_FIRST(&names->interrupted));) {
        SLIST_REMOVE_HEAD(&names->interrupted, next_interrupted);
        ask(names, entry);
    }
}

static bool resolves_by_itself(const char *name, struct resolution *resolution)
{
    *resolution = (struct resolution){.outcome = OUTCOME_OK, .count = 1};
    if (strcmp(name, HOST_INTERNAL) != 0)
        return address_parse(span_of(name), &resolution->addresses[0]);
    resolution->count = 2;
    return address_parse(SPAN("127.0.0.1"), &resolution->addresses[0]) &&
           address_parse(SPAN("::1"), &resolution->addresses[1]);
}

struct entry_key {
    uint16_t type;
    char name[NAME_SIZE];
};

static struct span key_for(const char *name, uint16_t type, struct entry_key *key)
{
    key->type = type;
    span_to_string(span_of(name), key->name, sizeof key->name);
    return span_bytes(key, sizeof key->type + strlen(key->name));
}

/* A crawler asks for any number of names, most of them once. */
static void forget_oldest(struct names *names)
{
    struct entry_key key;

    for (struct cache_entry *entry = TAILQ_FIRST(&names->by_use), *next;
         entry && names->entries.count >= KEPT_MAX; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        if (entry->is_asking)
            return;
        TAILQ_REMOVE(&names->by_use, entry, by_use);
        free(table_remove(&names->entries, key_for(entry->name, entry->type, &key)));
    }
}

/* Finds or makes the entry, and marks it as the latest used. NULL without memory. */
static struct cache_entry *use_entry(struct names *names, const char *name, uint16_t type)
{
    struct entry_key room;
    struct span key = key_for(name, type, &room);
    struct cache_entry *entry = table_get(&names->entries, key);
    size_t name_size = strlen(name) + 1;

    if (entry) {
        TAILQ_REMOVE(&names->by_use, entry, by_use);
    } else {
        forget_oldest(names);
        if (!(entry = calloc(1, sizeof *entry + name_size)) ||
            result_failed(table_put(&names->entries, key, entry))) {
            free(entry);
            return NULL;
        }
        entry->names = names;
        entry->type = type;
        memcpy(entry->name, name, name_size);
    }
    TAILQ_INSERT_TAIL(&names->by_use, entry, by_use);
    return entry;
}

void names_find_records(struct names *names, const char *name, uint16_t type,
                        struct name_request *request)
{
    follow_resolver_files(names);

    struct cache_entry *entry = use_entry(names, name, type);

    if (!entry) {
        request->resolved(
            &(struct resolution){.outcome = OUTCOME_FAILED, .fault = REASON_NO_MEMORY},
            request->context);
        return;
    }
    if (!entry->is_asking && entry->generation == names->generation &&
        clock_ms() < entry->expires_ms) {
        request->resolved(&entry->resolution, request->context);
        return;
    }
    request->is_waiting = true;
    LIST_INSERT_HEAD(&entry->requests, request, link);
    if (!entry->is_asking)
        ask(names, entry);
}

void names_resolve(struct names *names, const char *name, struct name_request *request)
{
    struct resolution own;

    if (resolves_by_itself(name, &own))
        request->resolved(&own, request->context);
    else
        names_find_records(names, name, ADDRESSES, request);
}

void names_cancel(struct name_request *request)
{
    if (request->is_waiting)
        LIST_REMOVE(request, link);
    request->is_waiting = false;
}

struct names *names_new(struct event_base *loop, const struct upstream *upstream,
                        struct resolver_files (*stat_files)(void))
{
    AUTO_FREE struct names *names = calloc(1, sizeof *names);

    if (!names || !(names->timer = event_new(loop, -1, EV_PERSIST, on_event, names)))
        return NULL;
    TAILQ_INIT(&names->by_use);
    names->loop = loop;
    names->stat_files = stat_files;
    names->upstream = upstream;
    return MOVE(names);
}

void names_free(struct names *names)
{
    if (!names)
        return;
    close_channels(names);
    table_clear(&names->entries, free);
    table_clear(&names->sockets, NULL);
    event_free(names->timer);
    free(names);
}
