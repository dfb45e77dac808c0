/* Compares two versions of a sandbox. widening.c does that for the network's rules. */
#include "policy/files/differences.h"

#include "base/paths.h"
#include "policy/covers/path_pattern.h"
#include "policy/files/key_shapes.h"
#include "policy/files/sections.h"
#include "policy/files/widening.h"

struct comparison {
    const struct sandbox *before;
    const struct sandbox *after;
    struct arena *arena;
    const char **found;
};

enum volume_power {
    POWER_READ,
    POWER_CHANGE_COPY,
    POWER_CHANGE,
};

static const struct sandbox no_sandbox;

#define ADD(comparison, ...)                             \
    texts_add((comparison)->arena, &(comparison)->found, \
              arena_printf((comparison)->arena, __VA_ARGS__))

static bool is_same_place(const struct secret_place *one, const struct secret_place *other)
{
    return one->source == other->source && strcmp(one->location, other->location) == 0;
}

static bool reads_place(const struct sandbox *sandbox, const struct secret_place *place)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (is_same_place(&sandbox->secrets[i].from, place))
            return true;
    return false;
}

static void compare_sources(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->before->secret_count; i++) {
        const struct secret_spec *old = &comparison->before->secrets[i];
        const struct secret_spec *now = sandbox_secret(comparison->after, old->name);
        bool is_variable = old->from.source == SECRET_FROM_ENV;

        if (now && !is_same_place(&old->from, &now->from))
            ADD(comparison, "take the secret %s from %s", now->name, now->from.location);
        /* A source is kept from the sandbox only while a secret names it, unless its own name
         * gives it away. */
        if (old->from.source != SECRET_FROM_VAULT && !reads_place(comparison->after, &old->from) &&
            !(is_variable && names_credential(span_of(old->from.location))))
            ADD(comparison, "see %s%s, which held the secret %s", is_variable ? "$" : "",
                old->from.location, old->name);
    }
}

static enum volume_power power_of(const struct volume *volume)
{
    return volume->is_read_only ? POWER_READ
           : volume->is_private ? POWER_CHANGE_COPY
                                : POWER_CHANGE;
}

/* The volume that says most closely what may be done at `path`, or NULL. */
static const struct volume *nearest_volume(const struct machine_spec *machine, const char *path)
{
    const struct volume *nearest = NULL;

    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        if (path_within(path, volume->source) &&
            (!nearest || strlen(volume->source) > strlen(nearest->source) ||
             (strcmp(volume->source, nearest->source) == 0 &&
              power_of(volume) > power_of(nearest))))
            nearest = volume;
    }
    return nearest;
}

static void compare_power_at(struct comparison *comparison, const char *path)
{
    static const char *const verbs[] = {[POWER_READ] = "read",
                                        [POWER_CHANGE_COPY] = "change a private copy of",
                                        [POWER_CHANGE] = "read and change"};
    const struct volume *old = nearest_volume(&comparison->before->machine, path);
    const struct volume *now = nearest_volume(&comparison->after->machine, path);

    if (!now || (old && power_of(old) >= power_of(now)))
        return;

    const char *text = arena_printf(comparison->arena, "%s %s", verbs[power_of(now)], path);

    if (!texts_contain(comparison->found, span_of(text)))
        texts_add(comparison->arena, &comparison->found, text);
}

static void compare_volumes(struct comparison *comparison)
{
    const struct machine_spec *before = &comparison->before->machine;
    const struct machine_spec *after = &comparison->after->machine;

    for (size_t i = 0; i < after->volume_count; i++)
        compare_power_at(comparison, after->volumes[i].source);
    /* A volume that is gone may have restricted a part of another. */
    for (size_t i = 0; i < before->volume_count; i++)
        compare_power_at(comparison, before->volumes[i].source);
    TEXTS_FOREACH (target, before->tmpfs_targets)
        for (size_t i = 0; i < after->volume_count; i++)
            if (path_within(target, after->volumes[i].target) &&
                !texts_contain(after->tmpfs_targets, span_of(target)))
                ADD(comparison, "use the host's files at %s, in place of a tmpfs", target);
}

static void compare_ports(struct comparison *comparison)
{
    const struct machine_spec *before = &comparison->before->machine;
    const struct machine_spec *after = &comparison->after->machine;

    for (size_t i = 0; i < after->port_count; i++) {
        const struct port_forward *port = &after->ports[i];
        bool was_open = false;

        for (size_t j = 0; j < before->port_count; j++)
            was_open |= before->ports[j].guest_port == port->guest_port &&
                        strcmp(endpoint_text(before->ports[j].host).text,
                               endpoint_text(port->host).text) == 0;
        if (!was_open)
            ADD(comparison, "serve its port %u on %s", port->guest_port,
                endpoint_text(port->host).text);
    }
}

static bool is_listed(const char *path, const char *const *paths, const char *const *patterns)
{
    /* Such a path may lie anywhere. */
    if (strstr(path, "/.."))
        return texts_contain(paths, span_of(path));
    TEXTS_FOREACH (folder, paths)
        if (path_within(path, folder))
            return true;
    TEXTS_FOREACH (pattern, patterns)
        if (path_pattern_match(pattern, path).matches)
            return true;
    return false;
}

/* A link below a listed folder leads out of it. */
static bool leads_to_listed(struct comparison *comparison, const char *path,
                            const char *const *paths, const char *const *patterns)
{
    struct path real;

    if (texts_contain(paths, span_of(path)))
        return true;
    return is_listed(path, paths, patterns) &&
           (!realpath(path, real.text) ||
            is_listed(arena_printf(comparison->arena, "%s", real.text), paths, patterns));
}

static void compare_covers(struct comparison *comparison)
{
    const struct sandbox *before = comparison->before;
    const struct sandbox *after = comparison->after;

    TEXTS_FOREACH (path, before->hide)
        if (!leads_to_listed(comparison, path, after->hide, after->hide_patterns))
            ADD(comparison, "see %s, which was under 'hide'", path);
    TEXTS_FOREACH (pattern, before->hide_patterns)
        if (!texts_contain(after->hide_patterns, span_of(pattern)))
            ADD(comparison, "see what matches %s, which was under 'hide'", pattern);
    TEXTS_FOREACH (path, after->expose)
        if (!leads_to_listed(comparison, path, before->expose, before->expose_patterns))
            ADD(comparison, "lift the cover from %s", path);
    TEXTS_FOREACH (pattern, after->expose_patterns)
        if (!texts_contain(before->expose_patterns, span_of(pattern)))
            ADD(comparison, "lift the cover from what matches %s", pattern);
    TEXTS_FOREACH (name, after->expose_variables)
        if (!texts_contain(before->expose_variables, span_of(name)))
            ADD(comparison, "get the real value of $%s", name);
}

/* Where the host gets the image from: a path, or a registry. Empty for Docker Hub. */
static struct span image_origin(const struct image_source *image)
{
    if (image->kind != IMAGE_NAMED)
        return span_of(image->kind == IMAGE_LOCAL ? image->path : NULL);
    return image_registry_of(image->name);
}

static void compare_limit(struct comparison *comparison, const char *key, uint64_t before,
                          uint64_t after)
{
    if (before && (!after || after > before))
        ADD(comparison, "go beyond its '%s'", key);
}

/* Steps run outside the sandbox's `timeout`, and every later command depends on what they leave. */
static void compare_setups(struct comparison *comparison)
{
    const struct node *before = node_get(comparison->before->node, "setup");

    ITEMS_FOREACH (step, node_get(comparison->after->node, "setup")) {
        bool is_known = false;

        ITEMS_FOREACH (old, before)
            is_known |= nodes_equal(old, step);
        if (!is_known)
            ADD(comparison, "run in its setup: %s", step->text);
    }
}

static void compare_machines(struct comparison *comparison)
{
    const struct machine_spec *before = &comparison->before->machine;
    const struct machine_spec *after = &comparison->after->machine;
    struct span origin = image_origin(&after->image);

    if (origin.len && !span_equal(origin, image_origin(&before->image)))
        ADD(comparison, "take its image from %.*s", SPAN_FORMAT(origin));
    if (after->image.engine)
        ADD(comparison, "use the image %s from %s's store", after->image.name, after->image.engine);
    compare_setups(comparison);
    compare_volumes(comparison);
    compare_ports(comparison);
    compare_limit(comparison, "timeout", before->timeout_s, after->timeout_s);
    compare_limit(comparison, "disk_rate", before->disk_rate, after->disk_rate);
    compare_limit(comparison, "network_rate", before->network_rate, after->network_rate);
}

static void compare_agents(struct comparison *comparison)
{
    const struct agent_spec *before = comparison->before->agent;
    const struct agent_spec *after = comparison->after->agent;

    if (after && (!before || strcmp(before->name, after->name) != 0))
        ADD(comparison, "run the agent %s, with your keys, login and settings", after->name);
}

const char **differences_find(const struct sandbox *before, const struct sandbox *after,
                              struct arena *arena)
{
    struct comparison comparison = {
        .before = before ? before : &no_sandbox, .after = after, .arena = arena};

    for (const struct widening *widening = widenings_find(before, after, arena); widening;
         widening = widening->next)
        texts_add(arena, &comparison.found, widening->text);
    compare_agents(&comparison);
    compare_sources(&comparison);
    compare_machines(&comparison);
    compare_covers(&comparison);
    return comparison.found;
}

/* A variable such as BASH_ENV runs a program, and one that is dropped lets the host's value in. */
const char **differences_in_env(const struct sandbox *before, const struct sandbox *after,
                                struct arena *arena)
{
    struct comparison comparison = {.arena = arena};
    const char *const *old = before ? before->env : NULL;

    TEXTS_FOREACH (variable, after->env)
        if (!texts_contain(old, span_of(variable)))
            ADD(&comparison, "set %s for a command on this host", variable);
    TEXTS_FOREACH (variable, old)
        if (!texts_contain(after->env, span_of(variable)))
            ADD(&comparison, "no longer set %s for a command on this host", variable);
    return comparison.found;
}
