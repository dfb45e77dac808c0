/* The caller's side of PARSER_GIT_INDEX. */
#include "parsers/git_index.h"

#include "base/paths.h"
#include "parsers/process.h"

/* A sandbox may have written the index, and its names become paths. */
static bool is_plain_path(const char *name)
{
    for (struct span rest = span_of(name); rest.len;) {
        struct span part = span_split(&rest, '/');

        if (!part.len || part.len > NAME_MAX || span_is(part, ".") || span_is(part, ".."))
            return false;
    }
    return strlen(name) <= GIT_INDEX_NAME_LEN_MAX;
}

struct result git_index_list(int fd, const char *file, const char *wanted, struct arena *arena,
                             const char ***names, struct error *err)
{
    CLEANUP(parser_stop) struct parser_process parser = {0};
    CLEANUP(buffer_free) struct buffer request = {0};
    size_t count = texts_count(*names);
    struct nv_reader reply;
    const char *name;

    nv_add_text(&request, "file", file);
    nv_add_text(&request, "wanted", wanted);
    TRY(parser_start(&parser, PARSER_GIT_INDEX, fd, err));
    TRY(parser_call(&parser, &request, file, &reply, err));
    for (struct nv_iterator listed = nv_each(&reply, "name");
         count < GIT_INDEX_NAMES_MAX && nv_next_text(&listed, &name);)
        if (path_within(name, wanted) && is_plain_path(name)) {
            texts_add(arena, names, arena_printf(arena, "%s", name));
            count++;
        }
    if (reply.failed)
        return parser_misbehaved(file, err);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
