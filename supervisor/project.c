#include "supervisor/project.h"

#include <ctype.h>
#include <libgen.h>

#include "audit/seal.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/random.h"
#include "base/sha256.h"
#include "base/text.h"
#include "policy/files/document.h"
#include "policy/project.h"

#define KEY_FILE "placeholders.key"
#define KEY_FORMAT "keyweir placeholder key 1\n"

enum {
    NAME_PART_MAX = 20,
    PROJECT_DIGEST_BYTES = 6,
    VARIANT_DIGEST_BYTES = 3,
    KEY_LEN = 64,
    KEY_FILE_MAX = 4096,
};

static const char *folder_of(const struct spec *spec, struct arena *arena)
{
    AUTO_FREE char *path = spec->real_file ? strdup(spec->real_file) : getcwd(NULL, 0);

    if (spec->sandbox->agent)
        return spec->sandbox->agent->project;
    if (!path)
        return "/";
    return project_folder_of(arena,
                             arena_printf(arena, "%s", spec->real_file ? dirname(path) : path));
}

static const char *with_digest(struct arena *arena, const char *name, const char *text,
                               size_t bytes)
{
    CLEANUP(buffer_free) struct buffer whole = {0};
    struct sha256 digest = sha256_of(span_of(text));

    buffer_printf(&whole, "%s-", name);
    text_as_hex(&whole, span_first(sha256_span(&digest), bytes));
    arena->failed |= whole.failed;
    return arena_printf(arena, "%s", buffer_text(&whole));
}

const char *project_base_name(const struct spec *spec, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const struct sandbox *sandbox = spec->sandbox;
    const char *folder = folder_of(spec, arena);
    const char *kind = sandbox->agent ? sandbox->agent->name : sandbox->name;
    struct span last = span_first(span_of(strrchr(folder, '/') + 1), NAME_PART_MAX);

    buffer_printf(&name, "%.*s-", NAME_PART_MAX, kind);
    for (size_t i = 0; i < last.len; i++)
        buffer_printf(&name, "%c", isalnum((uint8_t)last.data[i]) ? last.data[i] : '-');
    arena->failed |= name.failed;
    return with_digest(arena, buffer_text(&name), arena_printf(arena, "%s %s", kind, folder),
                       PROJECT_DIGEST_BYTES);
}

/* So an agent keeps what it had when its project gets a Sandboxfile, whatever its sandbox is
 * called. */
const char *project_name(const struct spec *spec, struct arena *arena)
{
    const struct sandbox *sandbox = spec->sandbox;
    const char *base = project_base_name(spec, arena);

    return sandbox->agent && sandbox->agent->has_other_sandboxes
               ? with_digest(arena, base, sandbox->name, VARIANT_DIGEST_BYTES)
               : base;
}

const char *project_disk_name(const struct spec *spec, struct arena *arena)
{
    const struct image_source *image = &spec->sandbox->machine.image;
    const struct node *usual = node_get(node_get(spec->sandbox->agent->common, "machine"), "image");
    const char *source = image->kind == IMAGE_LOCAL
                             ? arena_printf(arena, "%s%s", image->path, image->tag)
                             : image->name;
    const char *name = project_name(spec, arena);

    return span_is(span_of(source), usual->text) || !source
               ? name
               : with_digest(arena, name, source, VARIANT_DIGEST_BYTES);
}

static struct result make_key(const char *path, struct error *err)
{
    char text[sizeof KEY_FORMAT + KEY_LEN] = KEY_FORMAT;

    random_text(text + strlen(KEY_FORMAT), KEY_LEN, "0123456789abcdef");
    return file_create_once(path, span_of(text), 0600, err);
}

struct result project_seed(const struct spec *spec, struct arena *arena, const char **seed,
                           struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    struct path path;

    TRY(folder_ensure(FOLDER_STATE, KEYS_FOLDER, &path, err));
    TRY(path_format(&path, err, "%s/" KEY_FILE, path.text));
    if (access(path.text, F_OK) < 0)
        TRY(make_key(path.text, err));
    TRY(file_read(path.text, KEY_FILE_MAX, &key, err));
    if (!span_starts_with(buffer_span(&key), SPAN(KEY_FORMAT)) ||
        key.len < strlen(KEY_FORMAT) + KEY_LEN)
        return error_set(err,
                         "%s is damaged, or from a later keyweir; remove it, and projects get new "
                         "placeholders",
                         path.text);
    *seed = arena_printf(arena, "%s\n%s", buffer_text(&key), project_name(spec, arena));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
