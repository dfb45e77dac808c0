/* Checks a guest's volumes, and plans what the file server covers in them. */
#include "policy/covers/path_pattern.h"
#include "policy/files/document.h"
#include "supervisor/covers.h"
#include "supervisor/modes/run/guest.h"

/* The path with its links followed, in the supervisor's arena. NULL if it does not exist. */
static const char *guest_real_path(const struct guest *guest, const char *path)
{
    struct path real;

    if (!realpath(path, real.text))
        return NULL;
    return arena_printf(supervisor_arena(guest->supervisor), "%s", real.text);
}

static struct result check_volume(const struct volume *volume, struct error *err)
{
    if (access(volume->source, F_OK) < 0)
        return node_error(volume->node, err, "there is no %s to share; make it first",
                          volume->source);
    /* The link may be the work of an earlier guest. */
    if (volume->escapes_folder)
        return node_error(volume->node, err,
                          "a link leads this volume out of the %s folder, to %s; if you mean "
                          "that, write that path",
                          volume->node->file ? "file's" : "current", volume->source);
    return RESULT_OK;
}

struct result volumes_check(const struct machine_spec *machine, struct error *err)
{
    for (size_t i = 0; i < machine->volume_count; i++)
        TRY(check_volume(&machine->volumes[i], err));
    return RESULT_OK;
}

/* `path` is absolute. Follows the links in as much of it as exists, so that a file that appears
 * later is covered too. */
static const char *resolve(const struct guest *guest, const char *path)
{
    struct arena *arena = supervisor_arena(guest->supervisor);

    for (size_t len = strlen(path); len; len = (size_t)((char *)memrchr(path, '/', len) - path)) {
        const char *real = guest_real_path(guest, arena_printf(arena, "%.*s", (int)len, path));

        if (real)
            return arena_printf(arena, "%s%s", real[1] || !path[len] ? real : "", path + len);
    }
    return path;
}

static struct result check_volumes_avoid(const struct machine_spec *machine, const char *real,
                                         bool hides, struct error *err)
{
    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        if (path_within(volume->source, real) && (hides || volume_changes_host(volume)))
            return node_error(volume->node, err, "a guest must not %s %s; %s",
                              hides ? "see" : "change", real,
                              hides ? "remove this volume" : "add :ro to this volume");
    }
    return RESULT_OK;
}

/* Covers the file that `given` leads to, and shadows each link on the way. */
static struct result add_cover(struct guest *guest, const char *given, enum cover_effect effect,
                               struct error *err)
{
    struct arena *arena = supervisor_arena(guest->supervisor);
    struct share_plan *plan = &guest->files.plan;
    const char *here = *given == '/' ? "" : guest_real_path(guest, ".");
    const char *path =
        *given == '/' ? given : arena_printf(arena, "%s/%s", here ? here : "", given);

    if (arena->failed)
        return error_no_memory(err);

    const char *real = resolve(guest, path);

    TRY(check_volumes_avoid(&supervisor_spec(guest->supervisor)->sandbox->machine, real,
                            effect == EFFECT_HIDE, err));
    cover_rules_add(&plan->rules, (struct cover_rule){.path = real, .effects = effect});
    texts_add(arena, &plan->covered, real);
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *folder = arena_printf(arena, "%.*s", (int)(slash - path), path);
        struct span name = span_bytes(slash, 1 + strcspn(slash + 1, "/"));
        const char *link = arena_printf(arena, "%s%.*s", resolve(guest, folder), SPAN_FORMAT(name));

        if (readlink(link, &(char){0}, 1) > 0)
            cover_rules_add(&plan->rules,
                            (struct cover_rule){.path = link, .effects = EFFECT_SHADOW});
    }
    return RESULT_OK;
}

/* An editor saves the Sandboxfile through a draft beside it, which the guest must not write to. */
static void shadow_drafts(struct share_plan *plan, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer quoted = {0};

    path_pattern_quote(&quoted, span_of(plan->sandboxfile));

    const char *path = buffer_text(&quoted);
    const char *name = quoted.failed ? path : strrchr(path, '/') + 1;
    const char *const drafts[] = {arena_printf(arena, "%s*tmp*", name),
                                  arena_printf(arena, ".%s*", name),
                                  arena_printf(arena, "%s~", name), NULL};

    arena->failed |= quoted.failed;
    TEXTS_FOREACH (draft, drafts)
        cover_rules_add(&plan->rules,
                        (struct cover_rule){
                            .path = arena_printf(arena, "%.*s%s", (int)(name - path), path, draft),
                            .is_pattern = true,
                            .effects = EFFECT_SHADOW});
}

static struct result add_own_covers(struct guest *guest, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct image_source *image = &supervisor_spec(supervisor)->sandbox->machine.image;
    struct covered_paths given;

    TRY(covers_list(supervisor, &given, err));
    if (image->kind == IMAGE_LOCAL)
        texts_add(supervisor_arena(supervisor), &given.protected, image->path);
    TEXTS_FOREACH (path, given.protected)
        TRY(add_cover(guest, path, EFFECT_SHADOW, err));
    TEXTS_FOREACH (path, given.hidden)
        TRY(add_cover(guest, path, EFFECT_HIDE, err));
    if (guest->files.plan.sandboxfile)
        shadow_drafts(&guest->files.plan, supervisor_arena(supervisor));
    return RESULT_OK;
}

static struct result check_not_hidden(const struct volume *volume, const struct volume_scan *scan,
                                      struct error *err)
{
    TEXTS_FOREACH (hidden, scan->hidden)
        if (path_within(volume->source, hidden))
            return node_error(volume->node, err,
                              "%s is hidden, so this volume would show nothing; if the guest may "
                              "have those credentials, add it to 'expose'",
                              hidden);
    return RESULT_OK;
}

static struct result inspect(struct guest *guest, struct error *err)
{
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;
    struct arena *arena = supervisor_arena(guest->supervisor);
    struct share_plan *plan = &guest->files.plan;
    const struct volume_scan *scan = &guest->files.inspection.scan;
    const char **roots = NULL;

    for (size_t i = 0; i < machine->volume_count; i++)
        texts_add(arena, &roots, machine->volumes[i].source);
    TRY(inspection_run(guest->supervisor, roots, &plan->rules, &guest->files.inspection, err));
    for (size_t i = 0; i < machine->volume_count; i++)
        TRY(check_not_hidden(&machine->volumes[i], scan, err));

    const char *const *const found[] = {scan->redacted, scan->hidden, scan->linked};

    for (size_t i = 0; i < COUNT_OF(found); i++)
        TEXTS_FOREACH (path, found[i])
            texts_add(arena, &plan->covered, path);
    plan->blocked = scan->blocked;
    return RESULT_OK;
}

struct result volumes_plan(struct guest *guest, const struct account *owner, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct spec *spec = supervisor_spec(supervisor);
    const struct machine_spec *machine = &spec->sandbox->machine;
    struct share_plan *plan = &guest->files.plan;

    *plan = (struct share_plan){.guest_user = owner->user,
                                .guest_group = owner->group,
                                .volume_count = machine->volume_count,
                                .sandboxfile = spec->real_file,
                                .disk_size = guest->disk.size,
                                .recorded_read_size = spec->config->audit.file_reads};
    for (size_t i = 0; i < machine->volume_count; i++)
        plan->volumes[i] = (struct shared_volume){.source = machine->volumes[i].source,
                                                  .target = machine->volumes[i].target,
                                                  .is_read_only = machine->volumes[i].is_read_only,
                                                  .is_private = machine->volumes[i].is_private};
    TRY(add_own_covers(guest, err));
    TRY(inspect(guest, err));
    return supervisor_arena(supervisor)->failed || plan->rules.arena.failed ? error_no_memory(err)
                                                                            : RESULT_OK;
}
