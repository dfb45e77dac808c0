/* Finds the host's configuration files, and reads them. */
#include "policy/host_config.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/folders.h"
#include "base/percent.h"
#include "policy/files/sections.h"
#include "policy/files/stable_read.h"
#include "policy/ranges.h"

#define SYSTEM_CONFIG SYSTEM_FOLDER "/config.yaml"

enum {
    ROTATE_SIZE_DEFAULT = 128 << 20,
    FILE_READS_DEFAULT = 10 << 20,
    STAND_IN_BITS_MIN = 8,
    STAND_IN_BITS_MAX = ADDRESS_BITS - 8,
};

enum config_role {
    CONFIG_CHOSEN,
    CONFIG_OVERRIDDEN, /* the system's file, when another was chosen: only its ceiling and sinks
                          apply */
};

static struct result read_resolvers(struct reader *reader, const struct node *list,
                                    struct host_config *config)
{
    ITEMS_FOREACH (item, list) {
        const char *text = "";
        struct rule rule = {0};
        struct rule_parts parts;
        uint64_t port = PORT_DNS;

        TRY(read_text(reader, item, &text));
        if (result_failed(
                rule_parse_host(span_of(text), reader->arena, &rule, &parts, reader->err)) ||
            rule.prefix.bits != ADDRESS_BITS || parts.scheme != PROTOCOL_NONE || parts.path.len ||
            (parts.ports.len && !span_to_number(parts.ports, UINT16_MAX, &port)))
            return node_error(item, reader->err,
                              "a resolver is an address, such as 192.0.2.53 or 192.0.2.53:5353");
        if (config->upstream.dns_count == RESOLVERS_MAX)
            return node_error(item, reader->err, "name at most %d resolvers", RESOLVERS_MAX);
        config->upstream.dns[config->upstream.dns_count++] =
            (struct endpoint){.address = rule.prefix.address, .port = (uint16_t)port};
    }
    return RESULT_OK;
}

/* The URL may hold a password, so no error repeats it. */
static struct result read_proxy(struct reader *reader, const struct node *node,
                                struct upstream_proxy *proxy)
{
    CLEANUP(buffer_free) struct buffer credentials = {0};
    const char *text = NULL;
    struct rule rule = {0};
    struct rule_parts parts;
    uint64_t port = PORT_HTTP;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;
    if (strncasecmp(text, "http://", strlen("http://")) == 0)
        text += strlen("http://");

    const char *at = strrchr(text, '@');

    if (strstr(text, "://") ||
        result_failed(rule_parse_host(span_of(at ? at + 1 : text), reader->arena, &rule, &parts,
                                      reader->err)) ||
        rule_is_wildcard(&rule) || parts.path.len > 1 ||
        (parts.ports.len && !span_to_number(parts.ports, UINT16_MAX, &port)))
        return node_error(node, reader->err,
                          "write the proxy as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
    proxy->host = arena_printf(reader->arena, "%s",
                               *rule.name ? rule.name : address_text(rule.prefix.address).text);
    proxy->port = (uint16_t)port;
    if (at) {
        percent_decode(&credentials, span_bytes(text, (size_t)(at - text)));
        proxy->credentials = arena_printf(reader->arena, "%s", buffer_text(&credentials));
    }
    return RESULT_OK;
}

static struct result read_range(struct reader *reader, const struct node *node,
                                struct prefix *prefix)
{
    const char *text = "";

    TRY(read_text(reader, node, &text));
    if (!prefix_parse(span_of(text), prefix))
        return node_error(node, reader->err, "'%s' is not a range such as 192.0.2.0/24", text);
    prefix->address = prefix_first(*prefix);
    if (prefix_reach(*prefix) > REACH_PRIVATE)
        return node_error(node, reader->err,
                          "loopback, link-local, metadata and multicast "
                          "addresses cannot be used here; choose another range");
    return RESULT_OK;
}

static struct result read_public_ranges(struct reader *reader, const struct node *list,
                                        struct host_config *config)
{
    if (!node_is_set(list))
        return RESULT_OK;
    config->public_ranges = arena_alloc(reader->arena, list->weight * sizeof(struct prefix));
    for (const struct node *item = node_first(list); item && config->public_ranges;
         item = node_following(list, item))
        TRY(read_range(reader, item, &config->public_ranges[config->public_range_count++]));
    return RESULT_OK;
}

static struct result read_stand_ins(struct reader *reader, const struct node *list,
                                    struct host_config *config)
{
    bool seen[2] = {false};

    ITEMS_FOREACH (item, list) {
        struct prefix range;

        TRY(read_range(reader, item, &range));

        bool ipv6 = !address_is_ipv4(range.address);

        if (seen[ipv6] || range.bits > STAND_IN_BITS_MAX ||
            range.bits < (ipv6 ? 0 : IPV4_MAPPED_BITS) + STAND_IN_BITS_MIN)
            return node_error(item, reader->err,
                              "give at most one IPv4 range, from /8 to /24, and "
                              "one IPv6 range, from /8 to /120");
        seen[ipv6] = true;
        config->stand_ins[ipv6] = range;
    }
    return RESULT_OK;
}

static struct result read_upstream(struct reader *reader, const struct node *upstream,
                                   struct host_config *config)
{
    const struct node *resolves = node_get(upstream, "proxy_resolves");
    const struct node *ca_file = node_get(upstream, "ca_file");

    TRY(read_keys(reader, upstream, "dns ca_file proxy no_proxy proxy_resolves public"));
    TRY(read_resolvers(reader, node_get(upstream, "dns"), config));
    TRY(read_text(reader, ca_file, &config->ca_file));
    if (config->ca_file) {
        TRY(resolve_path(reader, config->ca_file, &config->ca_file));
        if (access(config->ca_file, R_OK) < 0)
            return node_error(ca_file, reader->err, "cannot read %s: %s; correct the path",
                              config->ca_file, strerror(errno));
    }
    TRY(read_proxy(reader, node_get(upstream, "proxy"), &config->upstream.proxy));
    TRY(read_rules(reader, node_get(upstream, "no_proxy"), USE_HOSTS, &config->upstream.no_proxy));
    TRY(read_flag(reader, resolves, &config->upstream.proxy.resolves_names));
    if (config->upstream.proxy.resolves_names && !config->upstream.proxy.host)
        return node_error(resolves, reader->err, "there is no proxy; set 'proxy' too");
    return read_public_ranges(reader, node_get(upstream, "public"), config);
}

/* The system's sinks apply beside the chosen file's, and are reached as the system says. */
static struct result add_system_sinks(struct reader *reader, const struct node *root,
                                      struct host_config *config)
{
    struct audit_config audit = config->audit;

    audit.sinks = NULL;
    TRY(read_audit(reader, node_get(root, "audit"), &audit));
    if (!audit.sinks)
        return RESULT_OK;
    if (!(config->system = arena_alloc(reader->arena, sizeof *config->system)))
        return error_no_memory(reader->err);
    config->system->audit = audit;
    TEXTS_FOREACH (sink, audit.sinks)
        if (!texts_contain(config->audit.sinks, span_of(sink)))
            texts_add(reader->arena, &config->audit.sinks, sink);
    return read_upstream(reader, node_get(root, "upstream"), config->system);
}

/* A file that was cut short must not pass for one that sets no bounds. */
static struct result check_not_empty(const struct node *root, struct error *err)
{
    const struct node *ceiling = node_get(root, "ceiling");

    if (!node_is_set(root))
        return node_error(root, err,
                          "the host configuration is empty; write {} if it is to set nothing, or "
                          "remove the file");
    if (ceiling && !node_is_set(ceiling))
        return node_error(ceiling->key, err,
                          "'ceiling' is empty; write {} if it is to bound nothing, or remove it");
    return RESULT_OK;
}

static struct result read_file(const char *path, enum config_role role, struct host_config *config,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct path real;
    char *absolute = realpath(path, real.text);
    const struct node *root;

    if (absolute && texts_contain(config->files, span_of(absolute)))
        return RESULT_OK;
    if (result_failed(file_read_stable(path, DOCUMENT_SIZE_MAX, &bytes, err)))
        return error_usage(err, "the host configuration: %s", err->text);
    if (absolute)
        texts_add(&config->arena, &config->files, arena_printf(&config->arena, "%s", absolute));

    struct reader reader = {
        .arena = &config->arena, .folder = absolute ? dirname(absolute) : ".", .err = err};

    TRY(document_parse(arena_printf(&config->arena, "%s", path), buffer_span(&bytes),
                       &config->arena, &root, err));
    TRY(check_not_empty(root, err));
    TRY(read_keys(&reader, root, "upstream stand_ins ceiling vault tenants audit x-"));
    if (node_get(root, "ceiling"))
        TRY(read_ceiling(&reader, node_get(root, "ceiling"),
                         &config->ceilings[config->ceiling_count++]));
    if (role == CONFIG_OVERRIDDEN)
        return add_system_sinks(&reader, root, config);
    TRY(read_upstream(&reader, node_get(root, "upstream"), config));
    TRY(read_vault(&reader, node_get(root, "vault"), config));
    TRY(read_audit(&reader, node_get(root, "audit"), &config->audit));
    TRY(read_tenants(&reader, node_get(root, "tenants"), config));
    return read_stand_ins(&reader, node_get(root, "stand_ins"), config);
}

/* A link that leads nowhere counts: its target may lie on a disk that is not mounted yet. */
static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* A file that cannot be examined may still hold a ceiling, so only "no such file" counts as
 * missing. */
static bool may_exist(const char *path)
{
    return exists(path) || (errno != ENOENT && errno != ENOTDIR);
}

/* `path` ends in .yaml, and is missing. A ceiling in a .yml file of that name would be silently
 * ignored. */
static struct result refuse_other_spelling(const char *path, struct error *err)
{
    struct path other;

    TRY(path_format(&other, err, "%.*s.yml", (int)(strlen(path) - strlen(".yaml")), path));
    return exists(other.text) ? error_usage(err, "%s is not read under that name; rename it to %s",
                                            other.text, path)
                              : RESULT_OK;
}

struct result host_config_load(const char *path, struct host_config *config, struct error *err)
{
    const char *variable = getenv("KEYWEIR_CONFIG");
    struct path own;

    config->audit.size_max = 16ULL << 30;
    config->audit.rotate_size = ROTATE_SIZE_DEFAULT;
    config->audit.file_reads = FILE_READS_DEFAULT;
    prefix_parse(SPAN("198.18.0.0/15"), &config->stand_ins[0]);
    prefix_parse(SPAN("fd6b:7765:6972::/64"), &config->stand_ins[1]);
    if (!path && variable && *variable)
        path = variable;
    if (!path && !result_failed(folder_path(FOLDER_CONFIG, "config.yaml", &own, err))) {
        if (exists(own.text))
            path = own.text;
        else
            TRY(refuse_other_spelling(own.text, err));
    }
    if (path)
        TRY(read_file(path, CONFIG_CHOSEN, config, err));
    if (may_exist(SYSTEM_CONFIG))
        TRY(read_file(SYSTEM_CONFIG, path ? CONFIG_OVERRIDDEN : CONFIG_CHOSEN, config, err));
    else
        TRY(refuse_other_spelling(SYSTEM_CONFIG, err));
    add_local_tenant(config);
    return config->arena.failed ? error_no_memory(err) : RESULT_OK;
}

const struct host_config *host_config_of_sink(const struct host_config *config, const char *sink)
{
    return config->system && texts_contain(config->system->audit.sinks, span_of(sink))
               ? config->system
               : config;
}

void host_config_free(struct host_config *config)
{
    for (size_t i = 0; i < config->ceiling_count; i++) {
        rules_free(&config->ceilings[i].allow);
        rules_free(&config->ceilings[i].block);
    }
    for (struct vault_entry *entry = config->vault; entry; entry = entry->next)
        rules_free(&entry->hosts);
    for (struct tenant *tenant = config->tenants; tenant; tenant = tenant->next) {
        rules_free(&tenant->ceiling.allow);
        rules_free(&tenant->ceiling.block);
        rules_free(&tenant->ports);
    }
    if (config->system)
        rules_free(&config->system->upstream.no_proxy);
    rules_free(&config->upstream.no_proxy);
    arena_free(&config->arena);
}
