/* Reads `volumes`. */
#include "base/paths.h"
#include "policy/files/sections.h"

/* The source that stands for the guest's memory. A host's folder of that name is ./tmpfs. */
#define TMPFS "tmpfs"

static bool is_plain_absolute(const char *path)
{
    for (struct span rest = span_of(path); rest.len;)
        if (span_is(span_split(&rest, '/'), ".."))
            return false;
    return path[0] == '/' && path[strspn(path, "/.")];
}

/* Without empty names and ".", so that targets can be compared. */
static const char *tidy_target(struct arena *arena, struct span target)
{
    CLEANUP(buffer_free) struct buffer tidy = {0};

    while (target.len) {
        struct span name = span_split(&target, '/');

        if (name.len && !span_is(name, "."))
            buffer_printf(&tidy, "/%.*s", SPAN_FORMAT(name));
    }
    arena->failed |= tidy.failed;
    return arena_printf(arena, "%s", buffer_text(&tidy));
}

static bool has_target(const struct machine_spec *machine, const char *target)
{
    for (size_t i = 0; i < machine->volume_count; i++)
        if (strcmp(machine->volumes[i].target, target) == 0)
            return true;
    return texts_contain(machine->tmpfs_targets, span_of(target));
}

static struct result resolve_source(struct reader *reader, struct span source,
                                    struct volume *volume)
{
    struct path real;

    TRY(resolve_path(reader, arena_printf(reader->arena, "%.*s", SPAN_FORMAT(source)),
                     &volume->source));
    if (realpath(volume->source, real.text)) {
        volume->escapes_folder = path_within(volume->source, reader->folder) &&
                                 is_plain_absolute(volume->source) &&
                                 !path_within(real.text, reader->folder);
        volume->source = arena_printf(reader->arena, "%s", real.text);
    } else if (span_find(source, SPAN("$"))) {
        return node_error(volume->node, reader->err,
                          "a volume expands no variables; write . for the Sandboxfile's folder, "
                          "~/ for your home folder, or else the whole path");
    }
    return RESULT_OK;
}

static struct result read_volume(struct reader *reader, const struct node *item,
                                 struct machine_spec *machine)
{
    const char *text = "";

    if (item->kind == NODE_MAP)
        return node_error(item, reader->err,
                          "write a volume as one text with no space after its colons, such as "
                          "\".:/app\" or \".:/app:ro\"; there is no long form with 'source' and "
                          "'target'");
    TRY(read_text(reader, item, &text));

    struct span mode = span_of(text);
    struct span source = span_split(&mode, ':');
    struct span target = span_split(&mode, ':');
    struct volume volume = {.node = item,
                            .target = tidy_target(reader->arena, target),
                            .is_read_only = span_is_nocase(mode, "ro"),
                            .is_private = span_is_nocase(mode, "private")};

    if (span_is(source, TMPFS) && mode.len && !span_is_nocase(mode, "rw"))
        return node_error(item, reader->err,
                          "a tmpfs volume may fill half of the guest's 'memory', and takes no size "
                          "or mode; write \"" TMPFS ":/path\", or ./" TMPFS
                          " for a folder of that name");
    if (!source.len || !span_starts_with(target, SPAN("/")) || !is_plain_absolute(volume.target) ||
        (mode.len && volume_changes_host(&volume) && !span_is_nocase(mode, "rw")))
        return node_error(item, reader->err,
                          "write a volume as \"./folder:/path/in/the/guest\", with \":ro\" after "
                          "it if it is read-only, or \":private\" to keep the guest's changes "
                          "aside");
    if (has_target(machine, volume.target))
        return node_error(item, reader->err, "two volumes are at %s; remove one", volume.target);
    if (!span_is(source, TMPFS)) {
        TRY(resolve_source(reader, source, &volume));
        machine->volumes[machine->volume_count++] = volume;
        return RESULT_OK;
    }
    texts_add(reader->arena, &machine->tmpfs_targets, volume.target);
    return RESULT_OK;
}

struct result read_volumes(struct reader *reader, const struct node *list,
                           struct machine_spec *machine)
{
    size_t count = 0;

    machine->volumes = arena_alloc(reader->arena, VOLUMES_MAX * sizeof *machine->volumes);
    if (!machine->volumes)
        return error_no_memory(reader->err);
    ITEMS_FOREACH (item, list) {
        if (++count > VOLUMES_MAX)
            return node_error(item, reader->err, "a sandbox has at most %d volumes", VOLUMES_MAX);
        TRY(read_volume(reader, item, machine));
    }
    return RESULT_OK;
}
