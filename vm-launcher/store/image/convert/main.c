/* keyweir-image: turns layers into an image's file. It reads them under seccomp. A shell script
 * starts it, so it takes options and not a name-value list.
 *
 *   --output FILE     the image to write
 *   --digest DIGEST   of the manifest, if there is one
 *   --layers FOLDER   read what `skopeo copy` wrote to dir:FOLDER
 *   --root            or read a whole root, as a tar on standard input
 *   --unowned-root    the same, for a root whose owners mean nothing
 *
 * With --changes alone, it makes the result of a setup; see vm-launcher/change_list.h.
 */
#include <fcntl.h>
#include <getopt.h>
#include <jansson.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/lockdown.h"
#include "base/paths.h"
#include "base/text.h"
#include "vm-launcher/change_list.h"
#include "vm-launcher/store/image/convert/tree.h"
#include "vm-launcher/store/image/format.h"

enum {
    LAYERS_MAX = 512,
    JSON_SIZE_MAX = 4 << 20,
    ACCOUNTS_SIZE_MAX = 1 << 20,
};

struct conversion {
    struct tree tree;
    struct image_description description;
    const char *output;
    const char *layers_folder;
    enum layer_kind kind;
    int layers[LAYERS_MAX];
    size_t layer_count;
};

static const struct syscall_rule syscalls[] = {
    /* libarchive, on a layer. */
    ALLOW_SYSCALL(fstat),
    ALLOW_SYSCALL(newfstatat),
    ALLOW_SYSCALL(lseek),
    /* The output. */
    ALLOW_SYSCALL(pread64),
    ALLOW_SYSCALL(pwrite64),
    ALLOW_SYSCALL(ftruncate),
    ALLOW_SYSCALL(fdatasync),
};

static struct result blob_path(const char *folder, const json_t *descriptor, struct path *path,
                               struct error *err)
{
    const char *digest = json_string_value(json_object_get(descriptor, "digest"));
    const char *colon = digest ? strchr(digest, ':') : NULL;

    if (!colon || !is_plain_name(colon + 1, NAME_MAX))
        return error_set(err, "its manifest is not that of an OCI or Docker image");
    return path_format(path, err, "%s/%s", folder, colon + 1);
}

static struct result read_json(const char *path, json_t **json, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    json_error_t fault;

    TRY(file_read(path, JSON_SIZE_MAX, &bytes, err));
    *json = json_loads(buffer_text(&bytes), 0, &fault);
    return *json ? RESULT_OK
                 : error_set(err, "its manifest or configuration is damaged: %s", fault.text);
}

static const char *text_of(struct arena *arena, const json_t *value)
{
    return arena_string(arena, span_of(json_string_value(value)));
}

static const char **texts_of(struct arena *arena, const json_t *list)
{
    const char **texts = NULL;

    for (size_t i = 0; i < json_array_size(list); i++)
        texts_add(arena, &texts, text_of(arena, json_array_get(list, i)));
    return texts;
}

static struct result read_configuration(struct conversion *conversion, const char *path,
                                        struct error *err)
{
    struct image_description *description = &conversion->description;
    struct arena *arena = &conversion->tree.arena;
    json_auto_t *whole = NULL;

    TRY(read_json(path, &whole, err));

    const json_t *config = json_object_get(whole, "config");
    struct span system = span_of(json_string_value(json_object_get(whole, "os")));
    struct span processor = span_of(json_string_value(json_object_get(whole, "architecture")));

    if ((system.len && !span_is(system, "linux")) ||
        (processor.len && !span_is(processor, "amd64")))
        return error_set(err, "it is for %.*s/%.*s; a microVM needs one for linux/amd64",
                         SPAN_FORMAT(system), SPAN_FORMAT(processor));
    description->user = text_of(arena, json_object_get(config, "User"));
    description->workdir = text_of(arena, json_object_get(config, "WorkingDir"));
    description->entrypoint = texts_of(arena, json_object_get(config, "Entrypoint"));
    description->command = texts_of(arena, json_object_get(config, "Cmd"));
    description->env = texts_of(arena, json_object_get(config, "Env"));
    return RESULT_OK;
}

static struct result open_layers(struct conversion *conversion, const char *folder,
                                 struct error *err)
{
    json_auto_t *manifest = NULL;
    struct path path;

    TRY(path_format(&path, err, "%s/manifest.json", folder));
    TRY(read_json(path.text, &manifest, err));
    TRY(blob_path(folder, json_object_get(manifest, "config"), &path, err));
    TRY(read_configuration(conversion, path.text, err));

    const json_t *layers = json_object_get(manifest, "layers");

    if (json_array_size(layers) > LAYERS_MAX)
        return error_set(err, "an image has at most %d layers", LAYERS_MAX);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        TRY(blob_path(folder, json_array_get(layers, i), &path, err));
        if ((conversion->layers[conversion->layer_count++] = open(path.text, O_RDONLY)) < 0)
            return error_errno(err, "cannot open layer %zu", i + 1);
    }
    return RESULT_OK;
}

static struct span small_file(struct tree *tree, const char *path)
{
    struct error ignored;
    struct tree_place place;
    const struct inode *inode =
        result_failed(tree_locate(tree, span_of(path), MISSING_FOLDERS_KEEP, &place, &ignored))
            ? NULL
            : tree_get(place);
    char *bytes = inode && S_ISREG(inode->mode) && inode->size <= ACCOUNTS_SIZE_MAX
                      ? arena_alloc(&tree->arena, inode->size)
                      : NULL;
    ssize_t len =
        bytes ? pread(tree->output, bytes, inode->size, (off_t)inode->block * BLOCK_SIZE) : 0;

    return span_bytes(bytes, len > 0 ? (size_t)len : 0);
}

static struct result lock_down(struct error *err)
{
    TRY(lockdown_drop_capabilities(err));
    return lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err);
}

static struct result finish(struct conversion *conversion, struct error *err)
{
    struct tree *tree = &conversion->tree;

    conversion->description.passwd = small_file(tree, "etc/passwd");
    conversion->description.group = small_file(tree, "etc/group");
    /* A folder from mktemp has mode 0700. As the root, it would let no other user in the guest run
     * anything. */
    tree->root.mode |= 0555;
    TRY(erofs_finish(tree, err));
    if (result_failed(
            image_describe(tree->output, tree->blocks * BLOCK_SIZE, &conversion->description)) ||
        fdatasync(tree->output) < 0)
        return error_errno(err, "cannot write the image");
    return RESULT_OK;
}

static struct result apply_changes(struct conversion *conversion, struct error *err)
{
    CLEANUP(buffer_free) struct buffer authority = {0};
    struct tree *tree = &conversion->tree;

    tree->output = CHANGE_FD_OUTPUT;
    fd_add_content(CHANGE_FD_AUTHORITY, &authority);
    if (result_failed(fd_copy_sparse(CHANGE_FD_IMAGE, tree->output)))
        return error_errno(err, "cannot write the image");
    close(CHANGE_FD_IMAGE);
    TRY(lock_down(err));
    TRY(image_read_description(tree->output, "the image", &tree->arena, &conversion->description,
                               err));
    conversion->description.digest = NULL;
    TRY(changes_add(tree,
                    (struct change_source){.list = stdin,
                                           .disk = CHANGE_FD_DISK,
                                           .authority = buffer_span(&authority)},
                    err));
    return finish(conversion, err);
}

static struct result convert(struct conversion *conversion, struct error *err)
{
    struct tree *tree = &conversion->tree;

    if (conversion->layers_folder) {
        TRY(open_layers(conversion, conversion->layers_folder, err));
    } else {
        conversion->layers[conversion->layer_count++] = STDIN_FILENO;
    }
    tree->root = (struct inode){.mode = S_IFDIR | 0755, .parent = &tree->root};
    tree->blocks = 1;
    if ((tree->output = open(conversion->output, O_RDWR | O_CREAT | O_EXCL, 0400)) < 0)
        return error_errno(err, "cannot write %s", conversion->output);
    TRY(lock_down(err));
    for (size_t i = 0; i < conversion->layer_count; i++)
        if (result_failed(layer_add(tree, conversion->layers[i], conversion->kind, err)))
            return conversion->layers_folder ? error_set(err, "layer %zu: %s", i + 1, err->text)
                                             : RESULT_FAILED;
    return finish(conversion, err);
}

static bool read_options(int argc, char **argv, struct conversion *conversion)
{
    static const struct option options[] = {
        {.name = "output", .has_arg = required_argument, .val = 'o'},
        {.name = "digest", .has_arg = required_argument, .val = 'd'},
        {.name = "layers", .has_arg = required_argument, .val = 'l'},
        {.name = "root", .val = 'r'},
        {.name = "unowned-root", .val = 'u'},
        {0},
    };
    size_t sources = 0;

    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        sources += option == 'l' || option == 'r' || option == 'u';
        if (option == 'o')
            conversion->output = optarg;
        else if (option == 'd')
            conversion->description.digest = optarg;
        else if (option == 'l')
            conversion->layers_folder = optarg;
        else if (option == 'r' || option == 'u')
            conversion->kind = option == 'r' ? LAYER_WHOLE_ROOT : LAYER_WHOLE_ROOT_UNOWNED;
        else
            return false;
    }
    return conversion->output && sources == 1 && optind == argc;
}

int main(int argc, char **argv)
{
    static struct conversion conversion;
    struct error err;

    if (argc == 2 && strcmp(argv[1], "--changes") == 0)
        return result_failed(apply_changes(&conversion, &err)) ? error_report(&err) : EXIT_SUCCESS;
    if (!read_options(argc, argv, &conversion)) {
        notice("only keyweir starts this program");
        return EXIT_USAGE;
    }
    if (!result_failed(convert(&conversion, &err)))
        return EXIT_SUCCESS;
    error_set(&err, "cannot use the image: %s", err.text);
    return error_report(&err);
}
