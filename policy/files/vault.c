/* Reads the host configuration's `vault`. */
#include "policy/files/sections.h"

enum {
    TIMEOUT_DEFAULT_S = 30
};

const struct vault_entry *host_config_vault_entry(const struct host_config *config,
                                                  const char *name)
{
    const struct vault_entry *entry = config->vault;

    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

struct result read_secret_source(struct reader *reader, const struct node *node,
                                 const struct host_config *config, struct secret_place *place)
{
    const char *text = NULL;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;

    const char *variable = after_prefix(text, "env:");
    const char *file = after_prefix(text, "file:");
    const char *dotenv = after_prefix(text, "dotenv:");
    const char *entry = after_prefix(text, "vault:");

    if (variable && is_variable_name(variable)) {
        *place = (struct secret_place){.source = SECRET_FROM_ENV, .location = variable};
        return RESULT_OK;
    }
    if (file || dotenv)
        TRY(refuse_variable_reference(reader, node));
    if (file && *file) {
        place->source = SECRET_FROM_FILE;
        return resolve_path(reader, file, &place->location);
    }
    if (dotenv && *dotenv) {
        place->source = SECRET_FROM_DOTENV;
        return resolve_path(reader, dotenv, &place->location);
    }
    /* The text may be the key itself, so the error does not repeat it. */
    if (!config || !entry)
        return node_error(node, reader->err, "'%s' must be env:VARIABLE or file:PATH%s",
                          node->key->text, config ? ", or dotenv:PATH or vault:ENTRY" : "");
    *place = (struct secret_place){.source = SECRET_FROM_VAULT, .location = entry};
    if (!host_config_vault_entry(config, place->location))
        return node_error(node, reader->err,
                          "the host configuration has no vault entry '%s'; add it "
                          "there, under 'vault'",
                          place->location);
    return RESULT_OK;
}

/* An entry's credential has no name by which to find it in a dotenv file. */
static struct result read_credential(struct reader *reader, const struct node *node,
                                     struct secret_place *place)
{
    TRY(read_secret_source(reader, node, NULL, place));
    if (place->source == SECRET_FROM_DOTENV)
        return node_error(node, reader->err, "'%s' must be env:VARIABLE or file:PATH",
                          node->key->text);
    return RESULT_OK;
}

/* Only https:// is accepted, because the entry's long-lived credential is sent to this URL. */
static struct result read_url(struct reader *reader, const struct node *node, const char **url)
{
    struct destination destination;
    enum protocol scheme;
    struct span target;

    TRY(read_text(reader, node, url));
    if (node_is_set(node) && (strncasecmp(*url, "https://", strlen("https://")) != 0 ||
                              result_failed(destination_parse(span_of(*url), &destination, &scheme,
                                                              &target, reader->err))))
        return node_error(node, reader->err, "'%s' must be an https:// URL", node->key->text);
    return RESULT_OK;
}

static struct result read_pairs(struct reader *reader, const struct node *map, const char ***pairs)
{
    if (!node_is_set(map))
        return RESULT_OK;
    if (map->kind != NODE_MAP)
        return node_error(map, reader->err, "'%s' must be a map of 'name: value'", map->key->text);
    NODES_FOREACH (pair, map) {
        const char *value = "";

        TRY(read_text(reader, pair, &value));
        texts_add(reader->arena, pairs,
                  arena_printf(reader->arena, "%s=%s", pair->key->text, value));
    }
    return RESULT_OK;
}

static struct result read_oauth(struct reader *reader, const struct node *node,
                                struct vault_entry *entry)
{
    const char **scopes = NULL;
    const char *scope = NULL;
    unsigned client_auth = 0;

    entry->kind = VAULT_OAUTH;
    TRY(read_keys(reader, node,
                  "token_url client_id client_secret refresh_token scopes parameters client_auth"));
    TRY(read_url(reader, node_get(node, "token_url"), &entry->url));
    TRY(read_text(reader, node_get(node, "client_id"), &entry->client_id));
    TRY(read_credential(reader, node_get(node, "client_secret"), &entry->credential));
    TRY(read_credential(reader, node_get(node, "refresh_token"), &entry->refresh_token));
    TRY(read_choice(reader, node_get(node, "client_auth"), "basic body", &client_auth));
    entry->credential_in_body = client_auth;
    TRY(read_pairs(reader, node_get(node, "parameters"), &entry->parameters));
    TRY(read_texts(reader, node_get(node, "scopes"), &scopes));
    TEXTS_FOREACH (one, scopes)
        scope =
            arena_printf(reader->arena, "%s%s%s", scope ? scope : "scope=", scope ? " " : "", one);
    if (scope)
        texts_add(reader->arena, &entry->parameters, scope);
    if (!entry->url || !entry->client_id ||
        !(entry->credential.location || entry->refresh_token.location))
        return node_error(node, reader->err,
                          "'oauth' needs token_url, client_id, and client_secret or refresh_token");
    return RESULT_OK;
}

static struct result read_github_app(struct reader *reader, const struct node *node,
                                     struct vault_entry *entry)
{
    const char *api = "https://api.github.com";
    uint32_t installation = 0;

    entry->kind = VAULT_GITHUB_APP;
    TRY(read_keys(reader, node,
                  "app_id installation_id private_key repositories permissions api_url"));
    TRY(read_url(reader, node_get(node, "api_url"), &api));
    TRY(read_text(reader, node_get(node, "app_id"), &entry->client_id));
    TRY(read_count(reader, node_get(node, "installation_id"), UINT32_MAX, &installation));
    TRY(read_credential(reader, node_get(node, "private_key"), &entry->credential));
    TRY(read_texts(reader, node_get(node, "repositories"), &entry->repositories));
    TRY(read_pairs(reader, node_get(node, "permissions"), &entry->parameters));
    /* Without the last two, GitHub would grant all that the App has. */
    if (!entry->client_id || !installation || !entry->credential.location || !entry->repositories ||
        !entry->parameters)
        return node_error(node, reader->err,
                          "'github_app' needs app_id, installation_id, private_key, "
                          "repositories and permissions");

    int len = (int)strlen(api) - span_ends_with(span_of(api), SPAN("/"));

    entry->url = arena_printf(reader->arena, "%.*s/app/installations/%u/access_tokens", len, api,
                              installation);
    entry->revocation_url = arena_printf(reader->arena, "%.*s/installation/token", len, api);
    return RESULT_OK;
}

static struct result read_command(struct reader *reader, const struct node *node,
                                  struct vault_entry *entry)
{
    TRY(read_texts(reader, node, &entry->command));
    if (!entry->command || (node->kind == NODE_TEXT && strchr(node->text, ' ')))
        return node_error(
            node, reader->err,
            "no shell runs 'command'; write it as a list, such as [pass, show, acme]");
    return strchr(entry->command[0], '/')
               ? resolve_path(reader, entry->command[0], &entry->command[0])
               : RESULT_OK;
}

static struct result read_entry(struct reader *reader, const struct node *node,
                                struct vault_entry *entry)
{
    const struct node *command = node_get(node, "command");
    const struct node *oauth = node_get(node, "oauth");
    const struct node *github_app = node_get(node, "github_app");

    TRY(read_keys(reader, node, "command oauth github_app hosts in refresh timeout"));
    if (!!command + !!oauth + !!github_app != 1)
        return node_error(node, reader->err,
                          "a vault entry needs one of command, oauth and github_app");
    entry->hosts_node = node_get(node, "hosts");
    entry->timeout_s = TIMEOUT_DEFAULT_S;
    TRY(read_rules(reader, entry->hosts_node, USE_SECRET, &entry->hosts));
    TRY(read_texts(reader, node_get(node, "in"), &entry->places));
    TRY(read_seconds(reader, node_get(node, "refresh"), &entry->refresh_s));
    TRY(read_seconds(reader, node_get(node, "timeout"), &entry->timeout_s));
    return command ? read_command(reader, command, entry)
           : oauth ? read_oauth(reader, oauth, entry)
                   : read_github_app(reader, github_app, entry);
}

struct result read_vault(struct reader *reader, const struct node *map, struct host_config *config)
{
    if (!node_is_set(map))
        return RESULT_OK;
    if (map->kind != NODE_MAP)
        return node_error(map, reader->err, "'vault' must map each entry's name to its settings");
    NODES_FOREACH (node, map) {
        struct vault_entry *entry = arena_alloc(reader->arena, sizeof *entry);

        if (!entry)
            return error_no_memory(reader->err);
        *entry = (struct vault_entry){.name = node->key->text, .next = config->vault};
        config->vault = entry;
        TRY(read_entry(reader, node, entry));
    }
    return RESULT_OK;
}
