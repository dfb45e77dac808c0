/* Finds a file's format, and runs that format's importer. OpenSandbox's importer is here. */
#include "policy/compat/import.h"

#include "base/file.h"
#include "base/text.h"
#include "policy/compat/draft.h"
#include "policy/compat/opensandbox.h"
#include "policy/files/peer_formats.h"

static void draft_free(struct import_draft *draft)
{
    json_decref(draft->sandboxes);
    json_decref(draft->losses);
    arena_free(&draft->arena);
}

/* OpenSandbox ignores the case of keys, so "Egress" would have denials that this importer
 * misses. */
static struct result check_spelling(struct import_draft *draft, const struct node *policy)
{
    for (const struct node *entry = policy->kind == NODE_MAP ? policy->children : NULL; entry;
         entry = entry->next)
        if (strcasecmp(entry->key->text, "egress") == 0 && strcmp(entry->key->text, "egress") != 0)
            return node_error(entry->key, draft->err, "write this key as 'egress'");
    return RESULT_OK;
}

/* The policy alone, or inside a request for a sandbox or the reply to GET /policy. */
static struct result import_opensandbox(struct import_draft *draft, const struct node *root,
                                        const char *name)
{
    const struct node *inner =
        node_get(root, node_get(root, "policy") ? "policy" : "networkPolicy");
    json_auto_t *given = node_as_json(inner ? inner : root);
    json_auto_t *policy = NULL;

    if (node_get(root, "policy") && node_get(root, "networkPolicy"))
        return node_error(inner, draft->err, "there is a 'networkPolicy' too; remove one of them");
    TRY(check_spelling(draft, inner ? inner : root));
    TRY(node_locate_error(inner ? inner : root, opensandbox_read_policy(given, &policy, draft->err),
                          draft->err));
    if (json_array_size(json_object_get(policy, "egress")) > OPENSANDBOX_RULES_MAX)
        return node_error(root, draft->err, "more than %d rules; use wildcards",
                          OPENSANDBOX_RULES_MAX);

    json_t *network = opensandbox_network(policy, draft->losses);

    if (json_array_size(json_object_get(network, "allow")))
        json_array_append_new(draft->losses,
                              json_string("a private address is reached only if a rule names it "
                                          "or its range, even through an allowed name"));

    json_t *ours = draft_add_sandbox(draft, name);

    draft->arena.failed |= json_object_set_new(ours, "network", network) < 0;
    TRY(draft_set_restriction(draft, ours, "timeout", node_get(root, "timeout")));
    ITEMS_FOREACH (rule, node_get(inner ? inner : root, "egress"))
        draft_note_other_keys(draft, rule, "action target");
    draft_note_other_keys(draft, inner, "defaultAction egress");
    draft_note_other_keys(
        draft, root,
        "defaultAction egress networkPolicy policy status mode enforcementMode timeout");
    return RESULT_OK;
}

static struct result convert(struct import_draft *draft, const char *path, const struct node *root)
{
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *name = arena_printf(&draft->arena, "%.*s", (int)strcspn(base, "."), base);
    const struct node *deciding_key;
    enum peer_format format = peer_format_of(root, &deciding_key);

    if (node_get(root, "sandboxes"))
        return import_classic(draft, root);
    if (format == PEER_MICROSANDBOX)
        return import_microsandbox(draft, root, name);
    if (format == PEER_OPENSANDBOX || (root->kind == NODE_MAP && !root->children))
        return import_opensandbox(draft, root, name);
    return node_error(root, draft->err,
                      "this is neither microsandbox's Sandboxfile or configuration, nor an "
                      "OpenSandbox policy");
}

struct result import_file(const char *path, struct buffer *out, struct buffer *losses,
                          struct error *err)
{
    CLEANUP(draft_free)
    struct import_draft draft = {.sandboxes = json_object(), .losses = json_array(), .err = err};
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const struct node *root;
    const char *name;
    json_t *value;
    size_t index;

    if (result_failed(file_read(path, DOCUMENT_SIZE_MAX, &bytes, err)))
        return error_usage(err, "%s", err->text);
    TRY(document_parse(path, buffer_span(&bytes), &draft.arena, &root, err));
    TRY(convert(&draft, path, root));
    json_object_foreach (draft.sandboxes, name, value)
        if (!draft_is_valid(value, err))
            return error_usage(err, "%s gives no valid sandbox '%s': %s", path, name, err->text);
    json_array_foreach (draft.losses, index, value) {
        text_as_ascii(losses, span_of(json_string_value(value)));
        buffer_add(losses, SPAN("\n"));
    }
    draft_print(&draft, out);
    return draft.arena.failed || out->failed || losses->failed ? error_no_memory(err) : RESULT_OK;
}
