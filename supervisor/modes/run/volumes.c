/* Checks a guest's volumes, and lists the paths in them that the guest must not see or change. */
#include <libgen.h>

#include "policy/files/document.h"
#include "supervisor/covers.h"
#include "supervisor/modes/run/guest.h"

const char *guest_real_path(const struct guest *guest, const char *path)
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
                          "a link leads this volume out of the file's folder, to %s; if you mean "
                          "that, write that path",
                          volume->source);
    return RESULT_OK;
}

struct result volumes_check(const struct machine_spec *machine, struct error *err)
{
    for (size_t i = 0; i < machine->volume_count; i++)
        TRY(check_volume(&machine->volumes[i], err));
    return RESULT_OK;
}

static struct result add_tracked(struct supervisor *supervisor, const char *hidden,
                                 struct covered_paths *covers, struct error *err)
{
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const char **files = NULL;

    for (size_t i = 0; i < machine->volume_count && !files; i++)
        if (path_within(hidden, machine->volumes[i].source))
            TRY(covers_list_tracked(supervisor, hidden, &files, err));
    TEXTS_FOREACH (file, files)
        texts_add(supervisor_arena(supervisor), &covers->tracked, file);
    return RESULT_OK;
}

/* Covers the file that `path` leads to. If `path` is a link, the link itself is protected too.
 * `kind` is COVER_HIDE or COVER_READ_ONLY. */
static struct result add_cover(struct guest *guest, const char *path, enum cover_kind kind,
                               struct covered_paths *covers, struct error *err)
{
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;
    struct arena *arena = supervisor_arena(guest->supervisor);
    bool hides = kind == COVER_HIDE;
    const char *real = guest_real_path(guest, path);
    char *copy = (char *)arena_printf(arena, "%s", path);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *folder = real && !arena->failed ? guest_real_path(guest, dirname(copy)) : NULL;

    if (!folder)
        return RESULT_OK;
    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        if (path_within(volume->source, real) && (hides || !volume->is_read_only))
            return node_error(volume->node, err, "a guest must not %s %s; %s",
                              hides ? "see" : "change", real,
                              hides ? "remove this volume" : "add :ro to this volume");
    }
    texts_add(arena, hides ? &covers->hidden : &covers->protected, real);
    if (readlink(path, &(char){0}, 1) > 0)
        texts_add(arena, &covers->protected, arena_printf(arena, "%s/%s", folder, name));
    return hides ? add_tracked(guest->supervisor, real, covers, err) : RESULT_OK;
}

struct result volumes_plan(struct guest *guest, struct vm_boot *boot, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    struct covered_paths given;

    if (boot->machine->volume_count == 0 && !boot->machine->tmpfs_targets)
        return RESULT_OK;
    TRY(account_find(guest->user, guest->image.passwd, guest->image.group,
                     supervisor_arena(supervisor), &boot->owner, err));
    TRY(covers_list(supervisor, &given, err));
    if (boot->machine->image.kind == IMAGE_LOCAL)
        texts_add(supervisor_arena(supervisor), &given.protected, boot->machine->image.path);
    TEXTS_FOREACH (path, given.protected)
        TRY(add_cover(guest, path, COVER_READ_ONLY, &boot->covers, err));
    TEXTS_FOREACH (path, given.hidden)
        TRY(add_cover(guest, path, COVER_HIDE, &boot->covers, err));
    return supervisor_arena(supervisor)->failed ? error_no_memory(err) : RESULT_OK;
}
