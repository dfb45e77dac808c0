#include <libgen.h>

#include "base/folders.h"
#include "policy/files/document.h"
#include "supervisor/covers.h"
#include "supervisor/modes/run/guest.h"
#include "vm-launcher/store/image/image.h"

static const char *real_path(struct supervisor *supervisor, const char *path)
{
    struct path real;

    return realpath(path, real.text) ? arena_printf(supervisor_arena(supervisor), "%s", real.text)
                                     : NULL;
}

static struct result open_image(struct guest *guest, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct image_source *image = &supervisor_spec(supervisor)->sandbox->machine.image;
    const char *root = image->kind == IMAGE_LOCAL ? real_path(supervisor, image->path) : NULL;

    TEXTS_FOREACH (
        path, root ? secret_store_places(supervisor_secrets(supervisor), SECRET_FROM_FILE) : NULL) {
        const char *file = real_path(supervisor, path);

        if (file && path_within(file, root))
            return error_usage(
                err,
                "a secret's file, %s, lies in the image, where the guest could read it; move it",
                file);
    }
    return supervisor_arena(supervisor)->failed ? error_no_memory(err)
                                                : image_open(image, &guest->disk.image, err);
}

/* Files on the disk may hold the placeholders, so those stay what they were. */
static struct result keep_placeholders(struct supervisor *supervisor, struct disk *disk,
                                       struct error *err)
{
    TRY(secret_store_restore(supervisor_secrets(supervisor), &disk->label.placeholders, err));
    secret_store_save(supervisor_secrets(supervisor), &disk->label.placeholders, &disk->arena);
    return disk->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result check_disk_is_ours(struct supervisor *supervisor, const char *name,
                                        const struct disk *disk, struct error *err)
{
    const struct sandbox_request *request = &supervisor_spec(supervisor)->launch->request;
    const struct image_source *image = &supervisor_spec(supervisor)->sandbox->machine.image;

    /* The daemon gives each tenant a state folder, whose disks are all that tenant's own. */
    if (request->tenant && getenv(HOST_STATE_VARIABLE))
        return RESULT_OK;
    /* A stranger's Sandboxfile could give its sandbox any name. */
    if (!request->disk && disk->label.file &&
        !span_is(span_of(supervisor_spec(supervisor)->real_file), disk->label.file))
        return error_usage(err,
                           "the disk '%s' belongs to %s; give --disk %s to use it here, or --disk "
                           "with another name for a new one",
                           name, disk->label.file, name);
    if (!request->tenant)
        return RESULT_OK;

    /* The label has a path as it was written, so perhaps a relative one. */
    bool is_as_written = image->path && span_is(span_of(disk->label.image), image->text);

    return tenant_check_disk(
        host_config_tenant(supervisor_spec(supervisor)->config, request->tenant), name,
        is_as_written ? image->path : disk->label.image, disk->size, err);
}

static struct result open_kept_disk(struct guest *guest, const char *name, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const char *image = machine->image.text;
    struct disk *disk = &guest->disk;

    if (!disk_exists(name)) {
        TRY(open_image(guest, err));
        TRY(disk_create(name, machine->disk_size, disk->image,
                        &(struct disk_label){supervisor_spec(supervisor)->real_file, image}, err));
        fd_close(&disk->image);
    }
    TRY(disk_open(name, disk, err));
    TRY(check_disk_is_ours(supervisor, name, disk, err));
    if (image && !span_is(span_of(disk->label.image), image))
        notice("the disk '%s' keeps the image that it was made from, %s", name,
               disk->label.image ? disk->label.image : "which has no name");
    if (machine->disk_size)
        TRY(disk_grow(disk, machine->disk_size, err));
    disk->label.file = supervisor_spec(supervisor)->real_file
                           ? supervisor_spec(supervisor)->real_file
                           : disk->label.file;
    TRY(keep_placeholders(supervisor, disk, err));
    return disk_save_label(disk, err);
}

/* As containers have it: the entrypoint, then the given command or else the image's own. */
const char *const *guest_complete_command(void *state, const char *const *given,
                                          struct arena *arena)
{
    const struct guest *guest = state;
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;
    const struct image_description *image = &guest->image;
    const char **command = NULL;

    TEXTS_FOREACH (word, machine->has_entrypoint ? machine->entrypoint : image->entrypoint)
        texts_add(arena, &command, word);
    TEXTS_FOREACH (word, texts_count(given) || machine->has_entrypoint ? given : image->command)
        texts_add(arena, &command, word);
    if (!command)
        texts_add(arena, &command, "/bin/sh");
    return command;
}

static void choose_user_and_folder(struct guest *guest, const struct machine_spec *machine)
{
    const struct image_description *image = &guest->image;

    guest->user = machine->user ? machine->user : image->user;
    guest->workdir = machine->workdir ? machine->workdir : *image->workdir ? image->workdir : "/";
}

static struct result check_volume(const struct volume *volume, struct error *err)
{
    if (access(volume->source, F_OK) < 0)
        return node_error(volume->node, err, "there is no %s to share; make it first",
                          volume->source);
    /* An earlier guest may have made the link. */
    if (volume->escapes_folder)
        return node_error(volume->node, err,
                          "a link leads this volume out of the file's folder, to %s; if you mean "
                          "that, write that path",
                          volume->source);
    return RESULT_OK;
}

struct result guest_prepare(struct guest *guest, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const char *disk = supervisor_spec(supervisor)->launch->request.disk
                           ? supervisor_spec(supervisor)->launch->request.disk
                       : machine->persist ? supervisor_spec(supervisor)->sandbox->name
                                          : NULL;

    for (size_t i = 0; i < machine->volume_count; i++)
        TRY(check_volume(&machine->volumes[i], err));
    if (disk) {
        TRY(open_kept_disk(guest, disk, err));
    } else {
        TRY(open_image(guest, err));
        TRY(disk_make_scratch(machine->disk_size, &guest->disk, err));
    }
    TRY(image_read_description(guest->disk.image, "the image", supervisor_arena(supervisor),
                               &guest->image, err));
    choose_user_and_folder(guest, machine);
    return supervisor_arena(supervisor)->failed ? error_no_memory(err) : RESULT_OK;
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

/* Adds where the path leads to `list`. If it is a link, the link itself is protected too. */
static struct result add_cover(struct supervisor *supervisor, const char *path, bool hides,
                               struct covered_paths *covers, struct error *err)
{
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const char *real = real_path(supervisor, path);
    char *copy = (char *)arena_printf(supervisor_arena(supervisor), "%s", path);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *folder =
        real && !supervisor_arena(supervisor)->failed ? real_path(supervisor, dirname(copy)) : NULL;

    if (!folder)
        return RESULT_OK;
    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        if (path_within(volume->source, real) && (hides || !volume->is_read_only))
            return node_error(volume->node, err, "a guest must not %s %s; %s",
                              hides ? "see" : "change", real,
                              hides ? "remove this volume" : "add :ro to this volume");
    }
    texts_add(supervisor_arena(supervisor), hides ? &covers->hidden : &covers->protected, real);
    if (readlink(path, &(char){0}, 1) > 0)
        texts_add(supervisor_arena(supervisor), &covers->protected,
                  arena_printf(supervisor_arena(supervisor), "%s/%s", folder, name));
    return hides ? add_tracked(supervisor, real, covers, err) : RESULT_OK;
}

struct result guest_plan_volumes(struct guest *guest, struct vm_boot *boot, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    struct covered_paths given;

    if (boot->machine->volume_count == 0)
        return RESULT_OK;
    TRY(account_find(guest->user, guest->image.passwd, guest->image.group,
                     supervisor_arena(supervisor), &boot->owner, err));
    TRY(covers_list(supervisor, &given, err));
    if (boot->machine->image.kind == IMAGE_LOCAL)
        texts_add(supervisor_arena(supervisor), &given.protected, boot->machine->image.path);
    TEXTS_FOREACH (path, given.protected)
        TRY(add_cover(supervisor, path, false, &boot->covers, err));
    TEXTS_FOREACH (path, given.hidden)
        TRY(add_cover(supervisor, path, true, &boot->covers, err));
    return supervisor_arena(supervisor)->failed ? error_no_memory(err) : RESULT_OK;
}
