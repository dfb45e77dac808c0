/* Finds the source of a mount that has only one file. */
#include "supervisor/file_origin.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/texts.h"

/* If the file is a mount of its own, adds its path in the file system that it comes from. The
 * kernel follows a rename there, and marks a removal. */
static void add_mount_source(const char *path, struct buffer *out)
{
    struct statx status;

    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &status) < 0 ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return;

    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    while (mounts && getline(&line, &size, mounts) > 0) {
        struct span fields = span_of(line);
        uint64_t id;

        if (!span_to_number(span_split(&fields, ' '), UINT64_MAX, &id) || id != status.stx_mnt_id)
            continue;
        span_split(&fields, ' '); /* the parent mount */
        span_split(&fields, ' '); /* the device */
        buffer_add(out, span_split(&fields, ' '));
    }
    if (mounts)
        fclose(mounts);
}

struct file_origin file_origin_of(const char *path, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    if (!path)
        return (struct file_origin){0};
    add_mount_source(path, &source);
    arena->failed |= source.failed;
    return (struct file_origin){
        .mount_source = source.len ? arena_printf(arena, "%s", buffer_text(&source)) : NULL};
}

struct file_origin file_origin_copy(const struct file_origin *origin, struct arena *arena)
{
    return (struct file_origin){
        .mount_source =
            origin->mount_source ? arena_printf(arena, "%s", origin->mount_source) : NULL};
}

struct result file_origin_check_mount(const struct file_origin *origin, const char *path,
                                      struct error *err)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    add_mount_source(path, &source);
    if (source.failed)
        return error_no_memory(err);
    if (span_ends_with(buffer_span(&source), SPAN("//deleted")) ||
        (source.len && origin->mount_source &&
         !span_is(buffer_span(&source), origin->mount_source)))
        return error_usage(err,
                           "%s is mounted as a single file, and was replaced outside, so its new "
                           "text cannot be read here; restart the container, and mount the file's "
                           "folder instead",
                           path);
    return RESULT_OK;
}
