/* Converts a local image, and caches the result until something in the image changes. */
#include <errno.h>
#include <fts.h>
#include <sys/stat.h>

#include "base/helper.h"
#include "base/paths.h"
#include "vm-launcher/store/cache.h"
#include "vm-launcher/store/image/image.h"

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* The ctime is used because it changes with a file's content, mode and owner, and cannot be set
 * back. */
static struct result describe_tree(char *path, struct buffer *state, struct error *err)
{
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    struct result result = tree ? RESULT_OK : error_errno(err, "cannot read the image %s", path);

    for (const FTSENT *entry; !result_failed(result) && (entry = fts_read(tree));) {
        const struct stat *status = entry->fts_statp;

        if (entry->fts_errno && entry->fts_info != FTS_DNR) {
            result = error_usage(err, "cannot read %s in the image: %s", entry->fts_path,
                                 strerror(entry->fts_errno));
        } else if (entry->fts_info != FTS_DP) {
            buffer_add_string(state, entry->fts_name);
            buffer_add(state, span_bytes(&status->st_ctim, sizeof status->st_ctim));
            buffer_add(state, span_bytes(&status->st_size, sizeof status->st_size));
        }
    }
    if (tree)
        fts_close(tree);
    return state->failed ? error_no_memory(err) : result;
}

struct result image_open_local(const struct image_source *source, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer state = {0};
    CLEANUP(buffer_free) struct buffer subject = {0};
    AUTO_FREE char *real = realpath(source->path, NULL);
    struct path converter;

    if (!real)
        return error_usage(err, "cannot use the image %s: %s", source->path, strerror(errno));
    TRY(helper_path(HELPER_IMAGE, &converter, err));
    TRY(describe_tree(real, &state, err));
    buffer_printf(&subject, "%s%s%s", source->transport, real, source->tag);
    return cache_open(&(struct cache_recipe){.folder = "images",
                                             .subject = buffer_text(&subject),
                                             .state = buffer_span(&state),
                                             .notice = "making a disk from the image, once",
                                             .script = image_script,
                                             .arguments = (const char *[]){"local", converter.text,
                                                                           source->transport, real,
                                                                           source->tag, NULL}},
                      fd, err);
}
