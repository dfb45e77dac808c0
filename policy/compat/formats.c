#include "policy/compat/formats.h"

#include "base/texts.h"

static bool has_any(const struct node *map, const char *const *keys, const struct node **found)
{
    TEXTS_FOREACH (key, keys)
        if (node_get(map, key))
            return (*found = node_get(map, key)->key);
    return false;
}

static bool is_classic(const struct node *root, const struct node **telltale)
{
    static const char *const top[] = {"meta", "modules", "builds", "groups", NULL};
    static const char *const theirs[] = {"envs",     "scope",   "scripts", "shell",   "depends_on",
                                         "env_file", "imports", "exports", "version", NULL};
    static const char *const ours[] = {"network", "secrets", "env", NULL};
    bool is_theirs = has_any(root, top, telltale);

    NODES_FOREACH (sandbox, node_get(root, "sandboxes")) {
        if (has_any(sandbox, ours, telltale))
            return false;
        is_theirs = is_theirs || has_any(sandbox, theirs, telltale);
    }
    return is_theirs;
}

enum peer_format peer_format_of(const struct node *root, const struct node **telltale)
{
    static const char *const opensandbox[] = {"defaultAction", "egress", "networkPolicy", NULL};
    static const char *const microsandbox[] = {"image", "mounts", "cmd",     "network", "secrets",
                                               "cpus",  "memory", "scripts", "env",     NULL};

    if (node_get(root, "sandboxes"))
        return is_classic(root, telltale) ? PEER_MICROSANDBOX_CLASSIC : PEER_NONE;
    if (has_any(root, opensandbox, telltale) ||
        has_any(node_get(root, "policy"), opensandbox, telltale))
        return PEER_OPENSANDBOX;
    return has_any(root, microsandbox, telltale) ? PEER_MICROSANDBOX : PEER_NONE;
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
