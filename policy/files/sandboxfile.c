/* Finds a Sandboxfile, parses it, and picks one of its sandboxes. */
#include "policy/files/sandboxfile.h"

#include <libgen.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "policy/files/peer_formats.h"
#include "policy/files/search.h"
#include "policy/files/sections.h"

#define EXAMPLE "'keyweir init' writes an example"

enum {
    SANDBOXES_MAX = 1024
};

void sandboxfile_free(struct sandboxfile *file)
{
    buffer_free(&file->content);
}

static bool works_without_file(const struct sandbox_request *request)
{
    return (request->allow || request->secrets || request->may_lack_file) && !request->name;
}

/* A command line that is complete in itself gains no grants from a file that is out of sight. */
static struct result find_file(const struct sandbox_request *request, struct arena *arena,
                               struct sandboxfile *file, const char **name, struct error *err)
{
    struct found_sandboxfile found;

    TRY(sandboxfile_search(arena, &found, err));
    if (found.start && works_without_file(request) && !request->prefers_file) {
        if (!found.doubt)
            notice("the options are used alone; to add them to %s, name it with -f", found.name);
        return RESULT_OK;
    }
    if (found.doubt)
        return error_usage(err, "%s is not used, since %s; if you trust it, name it with -f",
                           found.name, found.doubt);
    if (found.start)
        notice("using %s", found.name);
    *name = found.name;
    file->search_start = found.start;
    return RESULT_OK;
}

/* Such a key is more likely a habit from Compose than a sign of another tool's file. */
static bool is_composes_too(const char *key)
{
    return strcmp(key, "env_file") == 0 || strcmp(key, "depends_on") == 0;
}

struct result sandboxfile_open(const struct sandbox_request *request, struct arena *arena,
                               struct sandboxfile *file, struct error *err)
{
    const char *name = request->file;
    const struct node *deciding_key;
    const struct node *root;

    file->folder = ".";
    if (!name && !request->has_no_file)
        TRY(find_file(request, arena, file, &name, err));
    if (!name && works_without_file(request))
        return RESULT_OK;
    if (!name && request->name && request->name_advice)
        return error_usage(err,
                           "'%s' is taken for a sandbox's name, and there is no Sandboxfile; %s",
                           request->name, request->name_advice);
    if (!name)
        return error_usage(err, "there is no Sandboxfile in this folder or above it; " EXAMPLE
                                ", -f names one, and --allow works without one");

    char *parent = arena_string(arena, span_of(name));
    struct path real;
    const char *folder = parent ? realpath(dirname(parent), real.text) : NULL;
    const char *slash = strrchr(name, '/');

    file->folder = arena_printf(arena, "%s", folder ? folder : ".");
    file->path = arena_printf(arena, "%s/%s", file->folder, slash ? slash + 1 : name);
    file->read_at = (uint64_t)clock_ns(CLOCK_REALTIME);
    /* By the path that is approved, since a sandbox may change where a link in `name` leads. */
    if (request->content.len)
        buffer_add(&file->content, request->content);
    else if (result_failed(file_read(folder && slash ? file->path : name, DOCUMENT_SIZE_MAX,
                                     &file->content, err)))
        return error_usage(err, "%s", err->text);
    TRY(document_parse(arena_printf(arena, "%s", name), buffer_span(&file->content), arena, &root,
                       err));
    if (peer_format_of(root, &deciding_key) && !is_composes_too(deciding_key->text))
        return node_error(deciding_key, err,
                          "this is %s; 'keyweir import %s' prints a Sandboxfile made from it",
                          peer_format_text(peer_format_of(root, &deciding_key)), name);
    TRY(read_keys(&(struct reader){.arena = arena, .folder = file->folder, .err = err}, root,
                  "sandboxes x-"));
    file->sandboxes = node_get(root, "sandboxes");
    if (!file->sandboxes || file->sandboxes->kind != NODE_MAP || !file->sandboxes->children)
        return node_error(file->sandboxes ? file->sandboxes : root, err,
                          "'sandboxes' must map each sandbox's name to its settings; " EXAMPLE);

    size_t count = 0;

    NODES_FOREACH (sandbox, file->sandboxes)
        if (++count > SANDBOXES_MAX)
            return node_error(sandbox->key, err, "a file has at most %d sandboxes; split it",
                              SANDBOXES_MAX);
    return RESULT_OK;
}

struct result sandboxfile_choose(const struct sandboxfile *file,
                                 const struct sandbox_request *request, struct sandbox *sandbox,
                                 struct error *err)
{
    const char *name = request->name;
    const char *advice = request->name_advice;

    if (!file->sandboxes)
        return RESULT_OK;
    sandbox->node = name ? node_get(file->sandboxes, name) : file->sandboxes->children;
    if (!sandbox->node)
        return error_usage(err, "%s has no sandbox '%s'; it has: %s%s%s", file->path, name,
                           keys_of(&sandbox->arena, file->sandboxes), advice ? "; " : "",
                           advice ? advice : "");
    if (!name && sandbox->node->next)
        return error_usage(err, "%s has several sandboxes; name one of: %s", file->path,
                           keys_of(&sandbox->arena, file->sandboxes));
    return RESULT_OK;
}
