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
                          "a volume expands no variables; write . for the %s folder, "
                          "~/ for your home folder, or else the whole path",
                          volume->node->file ? "Sandboxfile's" : "current");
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

static void remove_files_volume(struct machine_spec *machine, const char *target)
{
    size_t kept = 0;

    for (size_t i = 0; i < machine->volume_count; i++)
        if (!machine->volumes[i].node->file || strcmp(machine->volumes[i].target, target) != 0)
            machine->volumes[kept++] = machine->volumes[i];
    machine->volume_count = kept;
}

static void remove_tmpfs(struct arena *arena, struct machine_spec *machine, const char *target)
{
    const char **kept = NULL;

    TEXTS_FOREACH (other, machine->tmpfs_targets)
        if (strcmp(other, target) != 0)
            texts_add(arena, &kept, other);
    machine->tmpfs_targets = kept;
}

/* Without Docker's flags for SELinux and for caching on macOS, which mean nothing here. */
static const char *without_docker_flags(struct arena *arena, struct span source, struct span target,
                                        struct span flags)
{
    static const char *const ignored[] = {"z", "Z", "cached", "delegated", "consistent", NULL};
    const char *text = arena_printf(arena, "%.*s:%.*s", SPAN_FORMAT(source), SPAN_FORMAT(target));

    while (flags.len) {
        struct span flag = span_split(&flags, ',');

        if (!texts_contain(ignored, flag))
            text = arena_printf(arena, "%s:%.*s", text, SPAN_FORMAT(flag));
    }
    return text;
}

struct result read_volume_option(struct reader *reader, const struct node *item,
                                 struct machine_spec *machine)
{
    struct span flags = span_of(item->text);
    struct span source = span_split(&flags, ':');
    struct span target = span_split(&flags, ':');
    struct node *plain = arena_alloc(reader->arena, sizeof *plain);

    if (!plain)
        return error_no_memory(reader->err);
    if (target.len && !span_is(source, TMPFS) && !span_find(source, SPAN("/")) &&
        !strchr(".~$:", item->text[0]))
        return node_error(item, reader->err,
                          "there are no named volumes; write ./%s for a folder of that name, or "
                          "keep the guest's whole disk with --disk %.*s",
                          item->text, SPAN_FORMAT(source));
    *plain = *item;
    if (flags.len)
        plain->text = without_docker_flags(reader->arena, source, target, flags);
    remove_files_volume(machine, tidy_target(reader->arena, target));
    remove_tmpfs(reader->arena, machine, tidy_target(reader->arena, target));
    if (machine->volume_count + texts_count(machine->tmpfs_targets) == VOLUMES_MAX)
        return node_error(item, reader->err, "a sandbox has at most %d volumes", VOLUMES_MAX);
    return read_volume(reader, plain, machine);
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
