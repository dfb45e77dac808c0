#include "vm-launcher/store/cache.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/sha.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/texts.h"
#include "vm-launcher/store/staging.h"

enum {
    NAME_BYTES = 10
};

static const char *short_hash(struct arena *arena, struct span bytes)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};

    SHA256((const uint8_t *)bytes.data, bytes.len, digest);
    text_as_hex(&text, span_bytes(digest, NAME_BYTES));
    return arena_printf(arena, "%s", buffer_text(&text));
}

static struct result make(const struct cache_recipe *recipe, const struct staging_dir *staging,
                          const char *path, struct arena *arena, struct error *err)
{
    if (recipe->notice)
        notice("%s", recipe->notice);
    TRY(file_replace(arena_printf(arena, "%s/input", staging->path.text), recipe->input, 0600,
                     err));
    if (result_failed(staging_run(staging, recipe->script, recipe->arguments, NULL, err)))
        return error_set(err, "could not prepare %s: %s", recipe->subject, err->text);
    return file_publish(arena_printf(arena, "%s/made", staging->path.text), path, err);
}

static void remove_older(const char *stem, const char *current, struct arena *arena)
{
    glob_t found;

    if (glob(arena_printf(arena, "%s-*", stem), GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strcmp(found.gl_pathv[i], current) != 0)
            unlink(found.gl_pathv[i]);
    globfree(&found);
}

struct result cache_open(const struct cache_recipe *recipe, int *fd, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct path folder;

    TRY(folder_ensure(FOLDER_CACHE, recipe->folder, &folder, err));

    struct span state =
        arena_join(&arena, arena_join(&arena, recipe->state, recipe->script), recipe->input);
    const char *name = short_hash(&arena, span_of(recipe->subject));
    const char *stem = arena_printf(&arena, "%s/%s", folder.text, name);
    const char *path = arena_printf(&arena, "%s-%s", stem, short_hash(&arena, state));

    if ((*fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0)
        return RESULT_OK;

    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};

    TRY(staging_open(&staging, folder.text, name, err));
    if (access(path, F_OK) < 0) {
        TRY(make(recipe, &staging, path, &arena, err));
        remove_older(stem, path, &arena);
    }
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? error_errno(err, "cannot open %s", path) : RESULT_OK;
}
