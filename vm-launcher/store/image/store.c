/* Named images: a file for each name. Names with one digest are hard links to one file. */
#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/text.h"
#include "policy/ranges.h"
#include "vm-launcher/store/image/image.h"
#include "vm-launcher/store/staging.h"

enum {
    DIGEST_LEN_MAX = 200
};

/* An image's name cannot contain "+", so its file's name has "+" in place of each slash. */
static const char *replaced(struct arena *arena, const char *text, const char *from, const char *to)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    replace_all(&out, span_of(text), span_of(from), span_of(to));
    return arena_printf(arena, "%s", buffer_text(&out));
}

static struct result path_of(const char *name, struct path *path, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};

    return folder_path(FOLDER_STATE,
                       arena_printf(&arena, IMAGES_FOLDER "/%s", replaced(&arena, name, "/", "+")),
                       path, err);
}

static struct result error_no_such_image(const char *name, struct error *err)
{
    return error_usage(err, "there is no image %s here; 'keyweir image ls' lists them", name);
}

struct result image_open_stored(const char *name, int *fd, struct error *err)
{
    struct path path;

    TRY(path_of(name, &path, err));
    return (*fd = open(path.text, O_RDONLY | O_CLOEXEC)) >= 0 ? RESULT_OK
                                                              : error_no_such_image(name, err);
}

struct result image_list(struct arena *arena, const char ***names, struct error *err)
{
    struct path folder;

    TRY(folder_path(FOLDER_STATE, IMAGES_FOLDER, &folder, err));
    TEXTS_FOREACH (file, folder_list(arena, folder.text))
        texts_add(arena, names, replaced(arena, file, "+", "/"));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

struct result image_share(int image, const char *path, struct error *err)
{
    if (linkat(AT_FDCWD, descriptor_path_of(image).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        return RESULT_OK;
    return file_copy_sparse(image, path, 0400, err);
}

static struct result open_staging_dir(struct staging_dir *staging, struct error *err)
{
    struct path folder;

    TRY(folder_ensure(FOLDER_STATE, IMAGES_FOLDER, &folder, err));
    return staging_open(staging, folder.text, "new", err);
}

/* Stores the image under `name`. `image` is -1 if the file is in the staging folder already. */
static struct result store_image(const struct staging_dir *staging, int image, const char *name,
                                 struct error *err)
{
    struct path made;
    struct path path;

    TRY(path_format(&made, err, "%s/made", staging->path.text));
    TRY(path_of(name, &path, err));
    if (image >= 0)
        TRY(image_share(image, made.text, err));
    return file_publish(made.text, path.text, err);
}

const char *image_stored_digest(const char *name, struct arena *arena)
{
    struct image_description description;
    AUTO_CLOSE int fd = -1;
    struct error ignored;

    if (result_failed(image_open_stored(name, &fd, &ignored)))
        return NULL;
    return result_failed(image_read_description(fd, name, arena, &description, &ignored))
               ? ""
               : description.digest;
}

/* Returns -1 if no stored image has this digest. */
static int open_by_digest(const char *digest, struct arena *arena)
{
    const char **names = NULL;
    struct error ignored;

    TEXTS_FOREACH (name, result_failed(image_list(arena, &names, &ignored)) ? NULL : names) {
        struct image_description description;
        AUTO_CLOSE int fd = -1;

        if (!result_failed(image_open_stored(name, &fd, &ignored)) &&
            !result_failed(image_read_description(fd, name, arena, &description, &ignored)) &&
            strcmp(description.digest, digest) == 0)
            return fd_move(&fd);
    }
    return -1;
}

const char *image_repository_of(struct arena *arena, const char *name)
{
    const char *last = strrchr(name, '/') ? strrchr(name, '/') : name;

    return arena_printf(arena, "%.*s", (int)(last + strcspn(last, ":@") - name), name);
}

/* As Docker does, a registry on this machine's loopback may do without TLS. */
bool image_may_use_plain_http(const char *name)
{
    struct address registry;

    return image_registry_address(name, &registry) && address_reach(registry) == REACH_LOOPBACK;
}

static struct result fetch(const struct staging_dir *staging, const char *name, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    const char *repository = image_repository_of(&arena, name);
    const char *wanted = strchr(name, '@');
    const char *allows_plain_http = image_may_use_plain_http(name) ? "yes" : "";
    char **env = (char **)image_pull_environment(name, &arena);
    struct path converter;

    if (arena.failed)
        return error_no_memory(err);
    TRY(helper_path(HELPER_IMAGE, &converter, err));
    if (!wanted) {
        TRY(staging_run(staging, image_script,
                        (const char *[]){"digest", name, allows_plain_http, NULL}, env, err));
        TRY(file_read(arena_printf(&arena, "%s/digest", staging->path.text), DIGEST_LEN_MAX,
                      &answer, err));
        answer.len = strcspn(buffer_text(&answer), "\n");
    }

    const char *digest = wanted ? wanted + 1 : buffer_text(&answer);
    AUTO_CLOSE int known = open_by_digest(digest, &arena);

    if (known < 0)
        TRY(staging_run(
            staging, image_script,
            (const char *[]){"pull", converter.text, repository, allows_plain_http, digest, NULL},
            env, err));
    return store_image(staging, known, name, err);
}

static struct result pull(const struct staging_dir *staging, const char *name, struct error *err)
{
    notice("pulling %s", name);
    if (result_failed(fetch(staging, name, err)))
        return error_set(err,
                         "could not pull %s: %s. Check the name, and log in with 'skopeo login' if "
                         "the registry asks for it",
                         name, err->text);
    return RESULT_OK;
}

struct result image_pull(const char *name, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};

    TRY(open_staging_dir(&staging, err));
    return pull(&staging, name, err);
}

static struct result take_from_engine(const struct staging_dir *staging,
                                      const struct image_source *source, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    char **env = (char **)image_engine_environment(&arena);
    AUTO_CLOSE int known = open_by_digest(source->engine_digest, &arena);
    struct path converter;

    if (arena.failed)
        return error_no_memory(err);
    TRY(helper_path(HELPER_IMAGE, &converter, err));
    notice("taking %s from %s's store", source->name, source->engine);
    if (known < 0 &&
        result_failed(staging_run(
            staging, image_script,
            (const char *[]){"engine", converter.text, source->engine_digest, NULL}, env, err)))
        return error_set(err, "could not take %s from %s's store: %s", source->name, source->engine,
                         err->text);
    return store_image(staging, known, source->name, err);
}

static bool is_stored_and_current(const struct image_source *source)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *digest = image_stored_digest(source->name, &arena);

    return digest && (!source->engine_digest || strcmp(digest, source->engine_digest) == 0);
}

static struct result obtain(const struct image_source *source, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};

    TRY(open_staging_dir(&staging, err));
    /* Another process may have stored the image while we waited for the staging folder. */
    if (is_stored_and_current(source))
        return RESULT_OK;
    if (source->engine_digest)
        return take_from_engine(&staging, source, err);
    if (source->engine_failure)
        notice("%s", source->engine_failure);
    return pull(&staging, source->name, err);
}

/* Only a sandbox whose image was located in an engine's store has had that approved. */
static struct result check_origin(const struct image_source *source, int fd, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct image_description description;

    TRY(image_read_description(fd, "the image", &arena, &description, err));

    const char *engine = image_engine_of(description.digest);

    if (engine && !source->engine)
        return error_usage(err,
                           "the image %s here is a copy from %s's store, which no tenant and no "
                           "docker:// name may use; remove it with 'keyweir image rm', or replace "
                           "it with 'keyweir image import'",
                           source->name, engine);
    if (engine && !source->engine_digest && source->engine_failure)
        notice("using the copy of %s from an earlier run, since %s", source->name,
               source->engine_failure);
    return RESULT_OK;
}

struct result image_open(const struct image_source *source, int *fd, struct error *err)
{
    if (source->kind == IMAGE_NONE)
        return error_usage(
            err, "the sandbox has no image; set 'image', as to python:3.12-slim, or give --image");
    if (source->kind == IMAGE_LOCAL)
        return image_open_local(source, fd, err);
    if (!is_stored_and_current(source))
        TRY(obtain(source, err));
    TRY(image_open_stored(source->name, fd, err));
    return check_origin(source, *fd, err);
}

struct result image_import(const struct image_source *source, const char *name, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    AUTO_FREE char *real = source->kind == IMAGE_LOCAL ? realpath(source->path, NULL) : NULL;
    struct path converter;

    if (!real)
        return error_usage(err, "there is no file or folder %s to import", source->text);
    TRY(helper_path(HELPER_IMAGE, &converter, err));
    TRY(open_staging_dir(&staging, err));
    if (result_failed(staging_run(
            &staging, image_script,
            (const char *[]){"local", converter.text, source->transport, real, source->tag, NULL},
            NULL, err)))
        return error_set(err, "could not import %s: %s", source->text, err->text);
    return store_image(&staging, -1, name, err);
}

struct result image_import_stream(int input, const char *name, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    struct path converter;

    TRY(helper_path(HELPER_IMAGE, &converter, err));
    TRY(open_staging_dir(&staging, err));
    if (result_failed(staging_run_from(
            &staging, image_script, (const char *[]){"stream", converter.text, NULL}, input, err)))
        return error_set(err, "could not import %s: %s", name, err->text);
    return store_image(&staging, -1, name, err);
}

struct result image_remove(const char *name, struct error *err)
{
    struct path path;

    TRY(path_of(name, &path, err));
    if (unlink(path.text) == 0)
        return RESULT_OK;
    return errno == ENOENT ? error_no_such_image(name, err)
                           : error_errno(err, "cannot remove %s", path.text);
}
