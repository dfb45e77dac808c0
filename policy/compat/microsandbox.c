/* microsandbox's configuration file, from its version 0.6.9 on. */
#include "base/folders.h"
#include "base/text.h"
#include "policy/compat/draft.h"
#include "policy/compat/rule_lists.h"

#define CONNECTIONS_DEFAULT "256"
#define CARRIED_KEYS                                                                              \
    "image cpus memory max_duration idle_timeout workdir user entrypoint cmd env mounts network " \
    "ports secrets scripts shell"

/* Rewrites the start of a host path. In microsandbox "~" is an ordinary name, and in keyweir it is
 * the home folder. */
static void rewrite_start(struct import_draft *draft, struct node *node)
{
    static const char *const starts[][2] = {{"~", "./~"}, {"${HOME}", "~"}, {"${PWD}", "."}};
    const char *text = node_text(node);

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t len = strlen(starts[i][0]);

        if (strncmp(text, starts[i][0], len) == 0 && strchr("/:", text[len]))
            node->text = arena_printf(&draft->arena, "%s%s", starts[i][1], text + len);
    }
}

static void replace_variable(struct import_draft *draft, struct node *node, const char *variable,
                             const char *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (value && replace_all(&text, span_of(node_text(node)), span_of(variable), span_of(value)))
        node->text = arena_printf(&draft->arena, "%s", buffer_text(&text));
    draft->arena.failed |= text.failed;
}

/* Writes out the variables that never hold a key. */
static void expand(struct import_draft *draft, struct node *parent, const char *home)
{
    bool has_mounts = parent->key && strcmp(parent->key->text, "mounts") == 0;

    for (struct node *node = parent->children; node; node = node->next) {
        const char *key = parent->kind == NODE_MAP ? node->key->text : "";

        if (strcmp(key, "secrets") == 0)
            continue;
        if (has_mounts || strcmp(key, "bind") == 0 || (strcmp(key, "image") == 0 && !parent->key))
            rewrite_start(draft, node);
        replace_variable(draft, node, "${HOME}", home);
        replace_variable(draft, node, "${USER}", getenv("USER"));
        expand(draft, node, home);
    }
}

static void import_image(struct import_draft *draft, const struct node *image, json_t *ours)
{
    const struct node *folder = node_get(image, "bind");
    const char *text = node_text(image->kind != NODE_MAP ? image
                                 : folder                ? folder
                                                         : node_get(image, "oci"));

    draft_note_other_keys(draft, image, "oci bind");
    if (*text)
        draft_set(draft, ours, "image",
                  json_sprintf("%s%s", folder && !strchr("./~", *text) ? "./" : "", text), image);
}

static struct result import_machine(struct import_draft *draft, const struct node *root,
                                    json_t *ours)
{
    static const char *const settings[][2] = {
        {"workdir", "workdir"}, {"entrypoint", "entrypoint"}, {"cmd", "command"}};
    static const char *const bounds[][2] = {{"memory", "memory"},
                                            {"max_duration", "timeout"},
                                            {"idle_timeout", "idle_timeout"},
                                            {"user", "user"}};
    const struct node *env = node_get(root, "env");

    if (draft_can_use(draft, node_get(root, "image")))
        import_image(draft, node_get(root, "image"), ours);
    if (draft_can_use(draft, node_get(root, "cpus")))
        draft_set_cpus(draft, ours, node_get(root, "cpus"));
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        TRY(draft_set_restriction(draft, ours, bounds[i][1], node_get(root, bounds[i][0])));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const struct node *node = node_get(root, settings[i][0]);

        if (draft_can_use(draft, node))
            draft_set(draft, ours, settings[i][1], node_as_json(node), node);
    }
    import_scripts(draft, root, ours);
    for (const struct node *item = env ? env->children : NULL; item; item = item->next)
        if (item->key && draft_can_use(draft, item))
            draft_append(draft, ours, "env",
                         json_sprintf("%s=%s", item->key->text, node_text(item)), item);
    return import_microsandbox_mounts(draft, node_get(root, "mounts"), ours);
}

/* microsandbox refuses a key that it does not know. Such a key may be a misspelt restriction, or
 * one that is newer than this importer. */
static struct result require_known_keys(struct import_draft *draft, const struct node *map,
                                        const char *known)
{
    if (!map || map->kind != NODE_MAP ||
        !result_failed(
            read_keys(&(struct reader){.arena = &draft->arena, .folder = ".", .err = draft->err},
                      map, known)))
        return RESULT_OK;

    struct error unknown_key = *draft->err;

    error_usage(draft->err, "%s (without it more might be allowed, so correct or remove it)",
                unknown_key.text);
    draft->err->located = unknown_key.located;
    draft->err->cause_at = unknown_key.cause_at;
    return RESULT_FAILED;
}

static struct result import_tls(struct import_draft *draft, const struct node *root,
                                json_t *network)
{
    struct reader reader = {.arena = &draft->arena, .folder = ".", .err = draft->err};
    const struct node *theirs = node_get(root, "network");
    const struct node *tls = node_get(theirs, "tls");
    bool has_rules = node_first(node_get(theirs, "allow")) || node_first(node_get(theirs, "deny"));
    bool has_secrets = node_get(root, "secrets") && node_get(root, "secrets")->children;
    bool is_enabled = false;
    bool verifies = true;
    bool blocks_quic = true;

    TRY(require_known_keys(draft, tls, "enabled bypass verify_upstream block_quic"));
    /* The other keys apply only if this one is written. */
    if (node_get(tls, "enabled")) {
        TRY(read_flag(&reader, node_get(tls, "enabled"), &is_enabled));
        TRY(read_flag(&reader, node_get(tls, "verify_upstream"), &verifies));
        TRY(read_flag(&reader, node_get(tls, "block_quic"), &blocks_quic));
        json_object_set_new(network, "passthrough",
                            import_microsandbox_hosts(draft, node_get(tls, "bypass")));
    }
    if (is_enabled)
        json_object_set_new(network, "inspect", json_string("all"));
    /* In these cases microsandbox checks the name that TLS asks for, which a raw TCP rule would
     * not. */
    if (has_secrets || is_enabled || has_rules)
        draft->arena.failed |= !open_web_ports(json_object_get(network, "allow"));
    if (!verifies)
        draft_note_loss(draft, node_get(tls, "verify_upstream"),
                        "origins are always verified; name their CA in upstream.ca_file");
    if ((has_secrets || is_enabled) && blocks_quic)
        block_host(json_object_get(network, "block"), "*",
                   (struct traffic){.udp = true, .ports = "443"});
    return RESULT_OK;
}

/* microsandbox's `public` and `any` allow addresses. Only a rule that covers DNS lets any name be
 * looked up. */
static void drop_any_name(struct import_draft *draft, const struct node *rules, json_t *allow)
{
    size_t count = json_array_size(allow);

    for (size_t i = count; i-- > 0;) {
        struct span rule = span_of(json_string_value(json_array_get(allow, i)));

        if (span_starts_with(rule, SPAN("*:")) || span_starts_with(rule, SPAN("udp://*:")))
            json_array_remove(allow, i);
    }
    if (json_array_size(allow) < count)
        draft_note_loss(
            draft, rules,
            "no rule allows 'dns', so only the listed names can be looked up, as in the "
            "original; add \"*\" for all");
}

static struct result import_rules(struct import_draft *draft, const struct node *theirs,
                                  const struct node *implied, json_t *network)
{
    const struct node *rules = node_get(theirs, "allow");
    json_t *allow = json_object_get(network, "allow");
    json_t *block = json_object_get(network, "block");
    bool allows_dns = !node_first(rules);
    bool denies_dns = false;

    ITEMS_FOREACH (rule, node_first(rules) ? rules : implied)
        if (draft_can_use(draft, rule))
            TRY(import_microsandbox_rule(draft, rule, allow, USE_ALLOW, &allows_dns));
    ITEMS_FOREACH (rule, node_get(theirs, "deny"))
        TRY(import_microsandbox_rule(draft, rule, block, USE_BLOCK, &denies_dns));
    if (!allows_dns)
        drop_any_name(draft, rules, allow);
    if (denies_dns) {
        block_host(block, "*", ALL_TRAFFIC);
        draft_note_loss(draft, node_get(theirs, "deny"),
                        "a rule here denies DNS, so \"*\" is blocked, as in the original");
    }
    return RESULT_OK;
}

static struct result import_network(struct import_draft *draft, const struct node *root,
                                    json_t *ours)
{
    static const char *const rule_of_preset[] = {"public", "any", NULL};
    const struct node *theirs = node_get(root, "network");
    const struct node *preset =
        theirs && theirs->kind == NODE_MAP ? node_get(theirs, "policy") : theirs;
    const struct node *connections = node_get(theirs, "max_connections");
    json_auto_t *network = json_pack("{s:[], s:[]}", "allow", "block");
    struct node implied = {
        .kind = NODE_TEXT, .file = root->file, .line = preset ? preset->line : 1};
    unsigned choice = 0;

    TRY(require_known_keys(draft, theirs,
                           "policy allow deny ports tls max_connections dns trust_host_cas"));
    TRY(read_choice(&(struct reader){.arena = &draft->arena, .folder = ".", .err = draft->err},
                    preset, "public open none", &choice));
    implied.text = rule_of_preset[choice];
    TRY(import_rules(draft, theirs, implied.text ? &implied : NULL, network));
    TRY(import_tls(draft, root, network));
    if (json_array_size(json_object_get(network, "allow")))
        json_object_set_new(
            network, "limits",
            json_pack("{s:s}", "connections",
                      node_is_set(connections) ? node_text(connections) : CONNECTIONS_DEFAULT));
    draft_note_other_keys(draft, theirs, "policy allow deny ports tls max_connections");
    for (int inner = 0; inner <= 1; inner++)
        ITEMS_FOREACH (port, node_get(inner ? theirs : root, "ports"))
            if (!implied.text)
                draft_note_loss(draft, port, "this port is left out, since the network is 'none'");
            else if (draft_can_use(draft, port))
                draft_append(draft, ours, "ports", json_string(node_text(port)), port);
    json_object_set(ours, "network", network);
    return RESULT_OK;
}

struct result import_microsandbox(struct import_draft *draft, const struct node *root,
                                  const char *name)
{
    const struct node *secrets = node_get(root, "secrets");
    json_t *ours = draft_add_sandbox(draft, name);
    struct path home;

    if (node_is_set(secrets) && secrets->kind != NODE_MAP)
        return node_error(secrets, draft->err,
                          "microsandbox has a map here; if this is a sandbox of keyweir's, put it "
                          "under 'sandboxes:' and a name");
    TRY(require_known_keys(draft, root,
                           CARRIED_KEYS " pull_policy registry rlimits hostname security labels "
                                        "init patches patch_files"));
    draft->expands = true;
    expand(draft, (struct node *)root,
           result_failed(folder_home(&home, draft->err)) ? NULL : home.text);
    TRY(import_machine(draft, root, ours));
    TRY(import_network(draft, root, ours));
    for (const struct node *secret = secrets ? secrets->children : NULL; secret;
         secret = secret->next)
        import_microsandbox_secret(draft, secret, ours);
    draft_note_other_keys(draft, root, CARRIED_KEYS);
    return RESULT_OK;
}
