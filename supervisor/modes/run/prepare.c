/* Opens a guest's image and disk, and takes its command, user and folder from them. */
#include "base/folders.h"
#include "supervisor/modes/run/guest.h"
#include "supervisor/project.h"
#include "supervisor/setup/setup.h"
#include "vm-launcher/store/image/image.h"

enum {
    AGENT_DISKS_MAX = 16 /* for one project */
};

static struct result open_image(struct guest *guest, struct error *err)
{
    /* Else a new disk's label could lack some of its marks. */
    if (supervisor_arena(guest->supervisor)->failed)
        return error_no_memory(err);
    return setup_open_image(supervisor_spec(guest->supervisor), SETUP_REUSE_RESULTS,
                            &guest->disk.image, err);
}

/* Files on a persistent disk may hold placeholders, so each run uses the same ones. */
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
    /* A disk is found by its sandbox's name, and a stranger's Sandboxfile could use the same name.
     */
    if (!request->disk && !supervisor_spec(supervisor)->sandbox->agent && disk->label.file &&
        !span_is(span_of(supervisor_spec(supervisor)->real_file), disk->label.file))
        return error_usage(err,
                           "the disk '%s' belongs to %s; give --disk %s to use it here, or --disk "
                           "with another name for a new one",
                           name, disk->label.file, name);
    if (!request->tenant)
        return RESULT_OK;

    /* The label has the image's path as it was written, which may be relative. */
    bool is_as_written = image->path && span_is(span_of(disk->label.image), image->text);

    return tenant_check_disk(
        host_config_tenant(supervisor_spec(supervisor)->config, request->tenant), name,
        is_as_written ? image->path : disk->label.image, disk->size, err);
}

static struct result open_kept_disk(struct guest *guest, const char *name, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const char *real_file = supervisor_spec(supervisor)->real_file;
    const char *image = machine->image.text;
    struct disk *disk = &guest->disk;

    if (!disk_exists(name)) {
        const struct disk_label label = {.file = real_file,
                                         .image = image,
                                         .setup_marks =
                                             setup_marks(machine, supervisor_arena(supervisor))};

        TRY(open_image(guest, err));
        TRY(disk_create(name, machine->disk_size, disk->image, &label, err));
        fd_close(&disk->image);
    }
    TRY(disk_open(name, disk, err));
    TRY(check_disk_is_ours(supervisor, name, disk, err));
    if (image && !span_is(span_of(disk->label.image), image))
        notice("the disk '%s' keeps the image that it was made from, %s; give --disk a new name to "
               "start from this one",
               name, disk->label.image ? disk->label.image : "which has no name");
    if (machine->disk_size)
        TRY(disk_grow(disk, machine->disk_size, err));
    if (real_file)
        disk->label.file = real_file;
    TRY(keep_placeholders(supervisor, disk, err));
    return disk_save_label(disk, err);
}

/* As in a container: the entrypoint, and then the given command or else the image's own. */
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

/* Else the agent's history would seem lost. */
static void mention_earlier_disk(struct supervisor *supervisor, const char *name)
{
    struct arena *arena = supervisor_arena(supervisor);
    const char *base = project_base_name(supervisor_spec(supervisor), arena);
    const char **names = NULL;
    struct error ignored;

    if (result_failed(disk_list(arena, &names, &ignored)))
        return;
    TEXTS_FOREACH (other, names)
        if (span_starts_with(span_of(other), span_of(base))) {
            notice(
                "with another image or sandbox the agent gets a new disk, '%s'; its earlier files "
                "stay on '%s', which --disk can name",
                name, other);
            return;
        }
}

/* People run several agents on one project at once, and each needs a disk to itself. */
static const char *free_disk_of_project(struct supervisor *supervisor)
{
    struct arena *arena = supervisor_arena(supervisor);
    const char *first = project_disk_name(supervisor_spec(supervisor), arena);
    struct disk_summary summary;
    struct error ignored;

    for (int number = 1; number <= AGENT_DISKS_MAX; number++) {
        const char *name = number == 1 ? first : arena_printf(arena, "%s-%d", first, number);

        if (!result_failed(disk_summarise(name, arena, &summary, &ignored)) && summary.is_in_use)
            continue;
        if (number == 1 && !disk_exists(name))
            mention_earlier_disk(supervisor, name);
        if (number > 1)
            notice("another agent has this project's disk, so this one uses the disk '%s'", name);
        return name;
    }
    return first;
}

struct result guest_prepare(struct guest *guest, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const struct machine_spec *machine = &supervisor_spec(supervisor)->sandbox->machine;
    const struct spec *spec = supervisor_spec(supervisor);
    const char *disk = spec->launch->request.disk;

    if (!disk && machine->persist)
        disk = spec->sandbox->agent ? free_disk_of_project(supervisor) : spec->sandbox->name;
    TRY(volumes_check(machine, err));
    TRY(setup_check_values(machine, supervisor_leases(supervisor), err));
    TEXTS_FOREACH (warning, machine->warnings)
        notice("%s", warning);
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
