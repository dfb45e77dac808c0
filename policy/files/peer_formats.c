/* Recognises a file's format by its keys. */
#include "policy/files/peer_formats.h"

#include "base/texts.h"

static bool has_any(const struct node *map, const char *const *keys, const struct node **found)
{
    TEXTS_FOREACH (key, keys)
        if (node_get(map, key))
            return (*found = node_get(map, key)->key);
    return false;
}

static const struct node *key_of_any_sandbox(const struct node *root, const char *const *keys)
{
    const struct node *found = NULL;

    NODES_FOREACH (sandbox, node_get(root, "sandboxes"))
        if (has_any(sandbox, keys, &found))
            break;
    return found;
}

const struct node *key_only_classic_has(const struct node *root)
{
    static const char *const top[] = {"meta", "modules", "builds", "groups", NULL};
    static const char *const keys[] = {"envs",     "scope",   "scripts", "shell",   "depends_on",
                                       "env_file", "imports", "exports", "version", NULL};
    const struct node *found;

    return has_any(root, top, &found) ? found : key_of_any_sandbox(root, keys);
}

const struct node *key_only_we_have(const struct node *root)
{
    static const char *const keys[] = {"network", "secrets", "env",          "user",
                                       "hide",    "timeout", "idle_timeout", NULL};

    return key_of_any_sandbox(root, keys);
}

enum peer_format peer_format_of(const struct node *root, const struct node **deciding_key)
{
    static const char *const opensandbox[] = {"defaultAction", "egress", "networkPolicy", NULL};
    static const char *const microsandbox[] = {"image", "mounts", "cmd",     "network", "secrets",
                                               "cpus",  "memory", "scripts", "env",     NULL};

    if (node_get(root, "sandboxes"))
        return (*deciding_key = key_only_classic_has(root)) && !key_only_we_have(root)
                   ? PEER_MICROSANDBOX_CLASSIC
                   : PEER_NONE;
    if (has_any(root, opensandbox, deciding_key) ||
        has_any(node_get(root, "policy"), opensandbox, deciding_key))
        return PEER_OPENSANDBOX;
    return has_any(root, microsandbox, deciding_key) ? PEER_MICROSANDBOX : PEER_NONE;
}

const char *peer_format_text(enum peer_format format)
{
    static const char *const texts[] = {
        [PEER_MICROSANDBOX_CLASSIC] = "a Sandboxfile of microsandbox's",
        [PEER_MICROSANDBOX] = "a microsandbox configuration, or lacks 'sandboxes:' at its top",
        [PEER_OPENSANDBOX] = "an OpenSandbox policy",
    };

    return texts[format];
}
