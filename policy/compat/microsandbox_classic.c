/* microsandbox's Sandboxfile, up to its version 0.2. */
#include "policy/compat/draft.h"
#include "policy/compat/rule_lists.h"
#include "policy/files/peer_formats.h"

static void import_command(struct import_draft *draft, const struct node *theirs, json_t *ours)
{
    const struct node *scripts = node_get(theirs, "scripts");
    const struct node *start = node_get(scripts, "start");
    const struct node *command = node_get(theirs, "command");
    const struct node *shell = node_get(theirs, "shell");

    if (node_is_set(start)) {
        json_object_set_new(ours, "entrypoint", json_array());
        draft_set(draft, ours, "command",
                  json_pack("[sss]", *node_text(shell) ? node_text(shell) : "/bin/sh", "-c",
                            node_text(start)),
                  start);
    } else if (node_first(command)) {
        draft_set(draft, ours, "command", node_as_json(command), command);
        if (node_get(scripts, node_text(node_first(command)))) {
            import_scripts(draft, theirs, ours);
            return;
        }
    } else if (*node_text(shell)) {
        draft_set(draft, ours, "command", json_pack("[s]", node_text(shell)), shell);
    }
    for (const struct node *script = scripts ? scripts->children : NULL; script;
         script = script->next)
        if (script != start && script->key)
            draft_note_loss(draft, script,
                            "the script '%s' is left out; give its text after 'run --'",
                            script->key->text);
}

static struct result import_scope(struct import_draft *draft, const struct node *node, json_t *ours)
{
    enum {
        SCOPE_PUBLIC,
        SCOPE_ANY,
        SCOPE_NONE,
        SCOPE_GROUP
    };
    json_auto_t *allow = json_array();
    unsigned scope = SCOPE_PUBLIC;

    TRY(read_choice(&(struct reader){.arena = &draft->arena, .folder = ".", .err = draft->err},
                    node, "public any none group", &scope));
    if (scope == SCOPE_PUBLIC || scope == SCOPE_ANY)
        allow_public(allow, ALL_TRAFFIC);
    if (scope == SCOPE_ANY) {
        allow_private(allow, ALL_TRAFFIC);
        draft_note_loss(
            draft, node,
            "'any' no longer reaches the host itself, or link-local and metadata addresses");
    }
    if (scope == SCOPE_GROUP)
        draft_note_loss(draft, node, "'group' becomes no network: a sandbox cannot reach another");
    if (json_array_size(allow))
        json_object_set_new(ours, "network", json_pack("{s:O}", "allow", allow));
    return RESULT_OK;
}

/* In microsandbox "~" and "tmpfs" are ordinary names, and in keyweir they are not. */
static json_t *host_path(const char *text)
{
    bool is_special = text[0] == '~' || span_starts_with(span_of(text), SPAN("tmpfs:"));

    return json_sprintf("%s%s", is_special ? "./" : "", text);
}

static struct result import_sandbox(struct import_draft *draft, const struct node *theirs,
                                    json_t *ours)
{
    static const char *const alike[] = {"memory", "workdir", NULL};
    const struct node *image = node_get(theirs, "image");
    const struct node *volumes = node_get(theirs, "volumes");
    const struct node *ports = node_get(theirs, "ports");
    const struct node *envs = node_get(theirs, "envs");

    if (theirs->kind != NODE_MAP)
        return node_error(theirs, draft->err, "a sandbox must be a map, with at least 'image'");
    if (node_is_set(image))
        draft_set(draft, ours, "image", host_path(node_text(image)), image);
    draft_set_cpus(draft, ours, node_get(theirs, "cpus"));
    TEXTS_FOREACH (key, alike)
        draft_set(draft, ours, key, node_as_json(node_get(theirs, key)), node_get(theirs, key));
    if (!node_is_set(node_get(theirs, "memory")))
        json_object_set_new(ours, "memory", json_string("1024"));
    ITEMS_FOREACH (item, volumes)
        draft_append(draft, ours, "volumes",
                     strchr(node_text(item), ':')
                         ? host_path(node_text(item))
                         : json_sprintf("%s:%s", node_text(item), node_text(item)),
                     item);
    ITEMS_FOREACH (item, ports)
        draft_append(draft, ours, "ports", json_string(node_text(item)), item);
    if (node_first(ports))
        draft_note_loss(draft, ports,
                        "'ports' are now on the host's loopback, unless given an address");
    ITEMS_FOREACH (item, envs)
        draft_append(draft, ours, "env", json_string(node_text(item)), item);
    import_command(draft, theirs, ours);
    draft_note_other_keys(
        draft, theirs, "image cpus memory workdir volumes ports envs scripts command shell scope");
    return import_scope(draft, node_get(theirs, "scope"), ours);
}

static struct result check_is_theirs(struct import_draft *draft, const struct node *root)
{
    const struct node *theirs = key_only_classic_has(root);
    const struct node *ours = key_only_we_have(root);

    if (ours && theirs)
        return node_error(theirs, draft->err,
                          "'%s' is microsandbox's key, and '%s' on line %u is keyweir's; remove "
                          "one of them, so that the file has one format",
                          theirs->text, ours->text, ours->line);
    if (ours)
        return node_error(ours, draft->err,
                          "this is keyweir's own format, and needs no import; see 'keyweir check'");
    return RESULT_OK;
}

struct result import_classic(struct import_draft *draft, const struct node *root)
{
    const struct node *sandboxes = node_get(root, "sandboxes");

    if (sandboxes->kind != NODE_MAP || !sandboxes->children)
        return node_error(sandboxes, draft->err, "there is no sandbox to import");
    TRY(check_is_theirs(draft, root));
    NODES_FOREACH (sandbox, sandboxes) {
        const char *name = sandbox->key->text;

        json_t *ours = draft_add_sandbox(draft, name);

        if (json_object_get(draft->sandboxes, name) != ours)
            draft_note_loss(draft, sandbox, "the name '%s' cannot be one of ours", name);
        TRY(import_sandbox(draft, sandbox, ours));
    }
    draft_note_other_keys(draft, root, "sandboxes");
    return RESULT_OK;
}
