/* microsandbox's configuration file, from its version 0.6.9 on. */
#include "policy/compat/draft.h"
#include "policy/compat/reach.h"

#define ITEMS_FOREACH(item, list) \
    for (const struct node *item = node_first(list); item; item = node_following(list, item))

static bool has_expansion(const struct node *node)
{
    bool found = strstr(node_text(node), "${");

    NODES_FOREACH (child, node)
        found |= has_expansion(child);
    return found;
}

/* The variable may hold a key, so its value is never printed. */
static bool is_usable(struct draft *draft, const struct node *node)
{
    if (node_is_set(node) && has_expansion(node))
        draft_lose(draft, node,
                   "%s is left out: a Sandboxfile expands no ${NAME}; write its value, "
                   "or declare a secret",
                   node->key ? arena_printf(&draft->arena, "'%s'", node->key->text) : "this");
    return node_is_set(node) && !has_expansion(node);
}

static bool says(const struct node *map, const char *key, const char *value)
{
    return span_is_nocase(span_of(node_text(node_get(map, key))), value);
}

static void import_mount(struct draft *draft, const struct node *mount, json_t *ours)
{
    const char *source = node_text(mount->kind == NODE_MAP ? node_get(mount, "bind") : mount);

    if (mount->kind == NODE_MAP ? !*source : !strchr("./~", *source)) {
        draft_lose(draft, mount,
                   "this mount is left out: only a folder of the host can be a volume");
        return;
    }
    draft_lose_others(draft, mount, "bind target readonly");
    draft_append(draft, ours, "volumes",
                 mount->kind == NODE_MAP
                     ? json_sprintf("%s:%s%s", source, node_text(node_get(mount, "target")),
                                    says(mount, "readonly", "true") ? ":ro" : "")
                     : json_string(source),
                 mount);
}

static void import_image(struct draft *draft, const struct node *image, json_t *ours)
{
    const struct node *folder = node_get(image, "bind");
    const char *text = node_text(image->kind != NODE_MAP ? image
                                 : folder                ? folder
                                                         : node_get(image, "oci"));

    draft_lose_others(draft, image, "oci bind");
    if (*text)
        draft_set(draft, ours, "image",
                  json_sprintf("%s%s", folder && !strchr("./~", *text) ? "./" : "", text), image);
}

static void import_machine(struct draft *draft, const struct node *root, json_t *ours)
{
    static const char *const keys[][2] = {{"cpus", "cpus"},
                                          {"memory", "memory"},
                                          {"max_duration", "timeout"},
                                          {"idle_timeout", "idle_timeout"},
                                          {"workdir", "workdir"},
                                          {"user", "user"},
                                          {"entrypoint", "entrypoint"},
                                          {"cmd", "command"}};
    const struct node *env = node_get(root, "env");

    if (is_usable(draft, node_get(root, "image")))
        import_image(draft, node_get(root, "image"), ours);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct node *node = node_get(root, keys[i][0]);

        if (is_usable(draft, node))
            draft_set(draft, ours, keys[i][1], node_as_json(node), node);
    }
    for (const struct node *item = env ? env->children : NULL; item; item = item->next)
        if (item->key && is_usable(draft, item))
            draft_append(draft, ours, "env",
                         json_sprintf("%s=%s", item->key->text, node_text(item)), item);
    ITEMS_FOREACH (mount, node_get(root, "mounts"))
        if (is_usable(draft, mount))
            import_mount(draft, mount, ours);
}

/* Their wildcard takes in the domain itself, and a bare "*" is none. */
static json_t *import_hosts(struct draft *draft, const struct node *list)
{
    json_t *hosts = json_array();

    ITEMS_FOREACH (item, list) {
        const char *text = node_text(item);

        if (strcmp(text, "*") == 0)
            draft_lose(draft, item, "\"*\" is left out, since it matches no host here either");
        if (strcmp(text, "*") == 0 || !is_usable(draft, item))
            continue;
        if (span_starts_with(span_of(text), SPAN("*.")))
            json_array_append_new(hosts, json_string(text + 2));
        json_array_append_new(hosts, json_string(text));
    }
    return hosts;
}

static void import_tls(struct draft *draft, const struct node *root, json_t *network)
{
    const struct node *tls = node_get(node_get(root, "network"), "tls");
    bool is_written = node_get(tls, "enabled");
    bool has_secrets = node_get(root, "secrets") && node_get(root, "secrets")->children;

    if (says(tls, "enabled", "true"))
        json_object_set_new(network, "inspect", json_string("all"));
    if (is_written)
        json_object_set_new(network, "passthrough", import_hosts(draft, node_get(tls, "bypass")));
    if (is_written && says(tls, "verify_upstream", "false"))
        draft_lose(draft, node_get(tls, "verify_upstream"),
                   "origins are always verified; name their CA in upstream.ca_file");
    if ((has_secrets || says(tls, "enabled", "true")) &&
        !(is_written && says(tls, "block_quic", "false")))
        block_host(json_object_get(network, "block"), "*", (struct traffic){false, true, "443"});
    draft_lose_others(draft, tls, "enabled bypass verify_upstream block_quic");
}

static struct result import_network(struct draft *draft, const struct node *root, json_t *ours)
{
    static const char *const rule_of_preset[] = {"public", "any"};
    const struct node *theirs = node_get(root, "network");
    const struct node *preset =
        theirs && theirs->kind == NODE_MAP ? node_get(theirs, "policy") : theirs;
    const struct node *connections = node_get(theirs, "max_connections");
    json_auto_t *network = json_pack("{s:[], s:[]}", "allow", "block");
    json_t *allow = json_object_get(network, "allow");
    struct node implied = {NODE_TEXT, .file = root->file, .line = preset ? preset->line : 1};
    unsigned choice = 0;

    TRY(read_choice(&(struct reader){&draft->arena, ".", draft->err}, preset, "public open none",
                    &choice));
    ITEMS_FOREACH (rule, node_get(theirs, "allow"))
        if (is_usable(draft, rule))
            TRY(import_microsandbox_rule(draft, rule, allow, true));
    if (!node_first(node_get(theirs, "allow")) && choice < COUNT_OF(rule_of_preset)) {
        implied.text = rule_of_preset[choice];
        TRY(import_microsandbox_rule(draft, &implied, allow, true));
    }
    ITEMS_FOREACH (rule, node_get(theirs, "deny"))
        TRY(import_microsandbox_rule(draft, rule, json_object_get(network, "block"), false));
    import_tls(draft, root, network);
    if (is_usable(draft, connections))
        json_object_set_new(network, "limits",
                            json_pack("{s:s}", "connections", node_text(connections)));
    draft_lose_others(draft, theirs, "policy allow deny ports tls max_connections");
    for (int inner = 0; inner <= 1; inner++)
        ITEMS_FOREACH (port, node_get(inner ? theirs : root, "ports"))
            if (choice == COUNT_OF(rule_of_preset))
                draft_lose(draft, port, "this port is left out, since the network is 'none'");
            else if (is_usable(draft, port))
                draft_append(draft, ours, "ports", json_string(node_text(port)), port);
    json_object_set(ours, "network", network);
    return RESULT_OK;
}

static json_t *import_places(const struct node *inject)
{
    json_t *places = json_array();

    if (!node_first(inject))
        json_array_append_new(places, json_string("header:*"));
    ITEMS_FOREACH (item, inject)
        json_array_append_new(
            places, json_string(!strcmp(node_text(item), "headers")        ? "header:*"
                                : !strcmp(node_text(item), "basic_auth")   ? "header:Authorization"
                                : !strcmp(node_text(item), "query_params") ? "query:*"
                                                                           : node_text(item)));
    return places;
}

static void import_secret(struct draft *draft, const struct node *theirs, json_t *ours)
{
    const char *name = theirs->key->text;
    const struct node *value = node_get(theirs, "value");
    struct span text = span_of(node_text(value));
    json_auto_t *secret = json_pack("{s:s, s:o, s:o}", "name", name, "hosts",
                                    import_hosts(draft, node_get(theirs, "allow")), "in",
                                    import_places(node_get(theirs, "inject")));

    if (span_starts_with(text, SPAN("${")) && span_ends_with(text, SPAN("}")))
        json_object_set_new(secret, "from",
                            json_sprintf("env:%.*s", (int)text.len - 3, text.data + 2));
    else if (text.len)
        draft_lose(draft, value, "the value of %s is left out; export it in that variable", name);
    if (says(theirs, "require_tls_identity", "false"))
        draft_lose(draft, node_get(theirs, "require_tls_identity"),
                   "%s is only ever sent over verified TLS", name);
    draft_lose_others(draft, theirs, "value allow inject require_tls_identity");
    if (json_array_size(json_object_get(secret, "hosts")))
        draft_append(draft, ours, "secrets", json_incref(secret), theirs);
    else
        draft_lose(draft, theirs, "%s is left out, since no host may have it", name);
}

struct result import_microsandbox(struct draft *draft, const struct node *root, const char *name)
{
    const struct node *secrets = node_get(root, "secrets");
    json_t *ours = draft_add_sandbox(draft, name);

    if (node_is_set(secrets) && secrets->kind != NODE_MAP)
        return node_error(secrets, draft->err,
                          "microsandbox has a map here; if this is a sandbox of keyweir's, put it "
                          "under 'sandboxes:' and a name");
    import_machine(draft, root, ours);
    TRY(import_network(draft, root, ours));
    for (const struct node *secret = secrets ? secrets->children : NULL; secret;
         secret = secret->next)
        import_secret(draft, secret, ours);
    draft_lose_others(draft, root,
                      "image cpus memory max_duration idle_timeout workdir user entrypoint cmd env "
                      "mounts network ports secrets");
    return RESULT_OK;
}
