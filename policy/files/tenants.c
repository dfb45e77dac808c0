/* Reads the host's `tenants`, and refuses a sandbox that exceeds its tenant's grants. */
#include "base/folders.h"
#include "base/text.h"
#include "policy/coverage.h"
#include "policy/files/grant_advice.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"
#include "policy/path.h"

enum {
    MIB = 1 << 20,
    TENANT_NAME_MAX = 63,
    SANDBOXES_MAX = 100000,
    TOKEN_HASH_LEN = 64,
};

static struct tenant *add_tenant(struct host_config *config, const char *name)
{
    struct tenant *tenant = arena_alloc(&config->arena, sizeof *tenant);

    if (tenant) {
        *tenant = (struct tenant){.name = name,
                                  .sandboxes_max = 64,
                                  .cpus_max = 4,
                                  .memory_max = 4ULL << 30,
                                  .disk_max = 16ULL << 30,
                                  .sees_all_metrics = strcmp(name, LOCAL_TENANT) == 0,
                                  .next = config->tenants};
        config->tenants = tenant;
    }
    return tenant;
}

static struct result read_tokens(struct reader *reader, const struct node *list,
                                 struct host_config *config, struct tenant *tenant)
{
    ITEMS_FOREACH (item, list) {
        const char *text = "";

        TRY(read_text(reader, item, &text));
        /* The text may be the token itself, so the error does not repeat it. */
        if (strncmp(text, "sha256:", 7) != 0 || strlen(text += 7) != TOKEN_HASH_LEN ||
            strspn(text, "0123456789abcdef") != TOKEN_HASH_LEN)
            return node_error(item, reader->err,
                              "write a token's hash as sha256:HEX, where HEX is what "
                              "'printf %%s TOKEN | sha256sum' prints");
        for (const struct tenant *other = config->tenants; other; other = other->next)
            if (texts_contain(other->tokens, span_of(text)))
                return node_error(item, reader->err, "the tenant '%s' has this token already",
                                  other->name);
        texts_add(reader->arena, &tenant->tokens, text);
    }
    return RESULT_OK;
}

static struct result read_tenant(struct reader *reader, const struct node *node,
                                 struct host_config *config, struct tenant *tenant)
{
    TRY(read_keys(reader, node,
                  "tokens sandboxes cpus memory disk persist images namespaces taps ports "
                  "all_metrics ceiling"));
    TRY(read_tokens(reader, node_get(node, "tokens"), config, tenant));
    TRY(read_count(reader, node_get(node, "sandboxes"), SANDBOXES_MAX, &tenant->sandboxes_max));
    TRY(read_count(reader, node_get(node, "cpus"), UINT16_MAX, &tenant->cpus_max));
    TRY(read_size(reader, node_get(node, "memory"), MIB, &tenant->memory_max));
    TRY(read_size(reader, node_get(node, "disk"), MIB, &tenant->disk_max));
    TRY(read_flag(reader, node_get(node, "persist"), &tenant->may_persist));
    TRY(read_flag(reader, node_get(node, "all_metrics"), &tenant->sees_all_metrics));
    TRY(read_texts(reader, node_get(node, "images"), &tenant->images));
    TRY(read_texts(reader, node_get(node, "namespaces"), &tenant->namespaces));
    TRY(read_texts(reader, node_get(node, "taps"), &tenant->taps));
    TRY(read_rules(reader, node_get(node, "ports"), USE_HOSTS, &tenant->ports));
    return node_is_set(node_get(node, "ceiling"))
               ? read_ceiling(reader, node_get(node, "ceiling"), &tenant->ceiling)
               : RESULT_OK;
}

struct result read_tenants(struct reader *reader, const struct node *map,
                           struct host_config *config)
{
    if (!node_is_set(map))
        return RESULT_OK;
    if (map->kind != NODE_MAP)
        return node_error(map, reader->err, "'tenants' must map each name to what it is granted");
    NODES_FOREACH (node, map) {
        struct tenant *tenant = add_tenant(config, node->key->text);

        if (!tenant)
            return error_no_memory(reader->err);
        if (!is_plain_name(tenant->name, TENANT_NAME_MAX))
            return node_error(node->key, reader->err, "a tenant's name has " PLAIN_NAME_RULE,
                              TENANT_NAME_MAX);
        TRY(read_tenant(reader, node, config, tenant));
    }
    return RESULT_OK;
}

void add_local_tenant(struct host_config *config)
{
    static const char *any_image[] = {"*", NULL};
    struct tenant *tenant =
        host_config_tenant(config, LOCAL_TENANT) ? NULL : add_tenant(config, LOCAL_TENANT);

    if (!tenant)
        return;
    tenant->is_implied = true;
    tenant->images = any_image;
    tenant->sandboxes_max = SANDBOXES_MAX;
    tenant->ceiling.secrets = config->ceilings[0].secrets;
    tenant->ceiling.volumes = config->ceilings[0].volumes;
}

const struct tenant *host_config_tenant(const struct host_config *config, const char *name)
{
    const struct tenant *tenant = config->tenants;

    while (tenant && strcmp(tenant->name, name) != 0)
        tenant = tenant->next;
    return tenant;
}

bool tenant_grants(const char *const *patterns, const char *text)
{
    TEXTS_FOREACH (pattern, strstr(text, "..") ? NULL : patterns)
        if ((pattern[0] == '/') == (text[0] == '/') &&
            pattern_matches(span_of(pattern), span_of(text)))
            return true;
    return false;
}

/* `option` is the command line's value for the key, or NULL. `needed` is the grant that it takes.
 */
static struct result refuse_key(const struct tenant *tenant, const struct sandbox *sandbox,
                                const char *key, const char *option, const char *needed,
                                struct error *err)
{
    const struct node *node = option ? NULL : node_get(sandbox->node, key);
    const char *why = strcmp(key, "persist") == 0
                          ? "is not granted to this tenant;"
                          : "is more than this tenant may have; ask for less, or";

    error_usage(err, option ? "--%s %s %s" : "'%s' %s %s", key, why,
                advice_on_grant(tenant, key, needed).text);
    return node ? node_locate_error(node, RESULT_FAILED, err) : RESULT_FAILED;
}

static bool grants_image(const struct tenant *tenant, const struct image_source *image)
{
    return tenant_grants(tenant->images, image->kind == IMAGE_LOCAL ? image->path : image->name);
}

struct result tenant_check_disk(const struct tenant *tenant, const char *name, const char *image,
                                uint64_t size, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct image_source source;

    /* Nothing lies below /dev/null, so a relative path is granted by no pattern but the widest. */
    if (!image || result_failed(image_source_parse(image, "/dev/null", &arena, &source, err)) ||
        !grants_image(tenant, &source))
        return error_usage(err, "the disk '%s' was made from %s, which is not granted; %s", name,
                           image ? image : "an image with no name",
                           image ? advice_on_grant(tenant, "images", image).text : "use another");
    if (size > tenant->disk_max)
        return error_usage(err, "the disk '%s' is larger than this tenant may have; use another",
                           name);
    return RESULT_OK;
}

/* The daemon makes a namespace in the tenant's state folder for a caller who names none. */
static bool is_own_namespace(const char *path)
{
    struct error ignored;
    struct path state;

    return getenv(HOST_STATE_VARIABLE) && !strstr(path, "/../") &&
           !result_failed(folder_path(FOLDER_STATE, "", &state, &ignored)) &&
           span_starts_with(span_of(path), span_of(state.text));
}

static struct result check_options(const struct tenant *tenant,
                                   const struct sandbox_request *request, struct error *err)
{
    if (request->disk && !tenant->may_persist)
        return error_usage(err, "--disk: kept disks are not granted; %s",
                           advice_on_grant(tenant, "persist", "true").text);
    if (request->netns && !is_own_namespace(request->netns) &&
        (request->netns[0] != '/' || !tenant_grants(tenant->namespaces, request->netns)))
        return error_usage(err, "the namespace %s is not granted; %s", request->netns,
                           advice_on_grant(tenant, "namespaces", request->netns).text);
    if (request->tap && !tenant_grants(tenant->taps, request->tap))
        return error_usage(err, "the device %s is not granted; %s", request->tap,
                           advice_on_grant(tenant, "taps", request->tap).text);
    return RESULT_OK;
}

struct result tenant_check_port(const struct tenant *tenant, const struct port_forward *port,
                                struct error *err)
{
    if (rules_find(&tenant->ports,
                   &(struct destination){.address = port->host.address, .port = port->host.port}))
        return RESULT_OK;
    return node_error(port->node, err, "%s is not granted; %s", endpoint_text(port->host).text,
                      advice_on_grant(tenant, "ports", endpoint_text(port->host).text).text);
}

static struct result check_machine(const struct tenant *tenant,
                                   const struct sandbox_overrides *options, struct sandbox *sandbox,
                                   struct error *err)
{
    const struct machine_spec *machine = &sandbox->machine;
    const struct image_source *image = &machine->image;
    bool is_path = image->kind == IMAGE_LOCAL;
    uint64_t disk_size = machine->disk_size ? machine->disk_size : DISK_SIZE_DEFAULT;

    if (image->kind != IMAGE_NONE && !grants_image(tenant, image))
        return node_error(
            image->node, err, "the image %s is not granted; %s",
            is_path ? image->text : image->name,
            advice_on_grant(tenant, "images", is_path ? image->path : image->name).text);
    if (machine->cpus > tenant->cpus_max)
        return refuse_key(tenant, sandbox, "cpus", options->cpus, number_text(machine->cpus).text,
                          err);
    if ((uint64_t)machine->memory_mib * MIB > tenant->memory_max)
        return refuse_key(tenant, sandbox, "memory", options->memory,
                          arena_printf(&sandbox->arena, "%uM", machine->memory_mib), err);
    if (disk_size > tenant->disk_max)
        return refuse_key(tenant, sandbox, "disk", NULL,
                          arena_printf(&sandbox->arena, "%sM", number_text(disk_size / MIB).text),
                          err);
    if (machine->persist && !tenant->may_persist)
        return refuse_key(tenant, sandbox, "persist", NULL, "true", err);
    /* The others get the ceiling's refusal, which does not tell where the host's links lead. */
    for (size_t i = 0; strcmp(tenant->name, LOCAL_TENANT) == 0 && i < machine->volume_count; i++)
        if (!ceiling_grants_folder(&tenant->ceiling, machine->volumes[i].source))
            return node_error(
                machine->volumes[i].node, err, "this folder is not granted as a volume; %s",
                advice_on_grant(tenant, "ceiling.volumes", machine->volumes[i].source).text);
    for (size_t i = 0; i < machine->port_count; i++)
        TRY(tenant_check_port(tenant, &machine->ports[i], err));
    return RESULT_OK;
}

/* A secret that is not granted must take its value from the tenant, never from the host. */
static struct result redirect_secret(const struct tenant *tenant, struct sandbox *sandbox,
                                     struct secret_spec *secret, struct error *err)
{
    const char *given = arena_printf(&sandbox->arena, GIVEN_PREFIX "%s", secret->name);
    const struct node *node = policy_binding(sandbox->policy, secret->name)->hosts.first->node;

    if (!getenv(given) && ceiling_grants_secret(&tenant->ceiling, secret))
        return RESULT_OK;
    if (secret->from.source != SECRET_FROM_ENV ||
        strcmp(secret->from.location, secret->name) != 0 ||
        (!getenv(given) && !secret->is_optional))
        return node_error(node, err,
                          "the secret '%s' is not granted as it is written; give its value under "
                          "'values', with no 'from', or %s",
                          secret->name,
                          advice_on_grant(tenant, "ceiling.secrets",
                                          secret->from.source == SECRET_FROM_VAULT
                                              ? secret->from.location
                                              : secret->name)
                              .text);
    secret->from.location = given;
    secret->is_given = true;
    return RESULT_OK;
}

struct result apply_tenant(const struct host_config *config, const struct sandbox_request *request,
                           struct sandbox *sandbox, struct error *err)
{
    const char *name = request->tenant;
    const struct tenant *tenant = host_config_tenant(config, name);

    if (!tenant)
        return error_usage(err, "the host configuration has no tenant '%s'", name);

    struct ceiling ceiling = tenant->ceiling;

    ceiling.file = arena_printf(&sandbox->arena, "the tenant '%s'", name);
    ceiling.limits_volumes = true;
    ceiling.limits_image = false; /* `images` does */
    if (sandbox->logins)
        return node_error(login_node(sandbox, sandbox->logins[0]), err,
                          "'logins' is not for a tenant, since only the host's user can confirm a "
                          "login; use a key under 'secrets'");
    TRY(check_options(tenant, request, err));
    TRY(check_machine(tenant, &request->overrides, sandbox, err));
    for (size_t i = 0; i < sandbox->secret_count; i++)
        TRY(redirect_secret(tenant, sandbox, &sandbox->secrets[i], err));
    for (const struct rule *rule = sandbox->policy->allow.first; rule; rule = rule->next)
        if (!ceiling.limits_allow &&
            (rule_reaches_private(rule) || strcmp(rule->name, HOST_INTERNAL) == 0))
            return node_error(rule->node, err, "'%s' reaches into the host's network; %s",
                              rule->text,
                              advice_on_grant(tenant, "ceiling.allow", rule->text).text);
    return apply_ceiling(&ceiling, sandbox, err);
}
