/* The caller's side of PARSER_PACKAGE_SOURCES. */
#include "parsers/package_sources.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define PATH_CHARACTERS LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-/~"

/* These texts become rules, so none may hold a wildcard or anything that YAML would read. */
static bool consists_of(const char *text, const char *characters)
{
    return !text || (*text && strlen(text) <= SOURCE_TEXT_MAX && !text[strspn(text, characters)]);
}

static const char *copy_of(struct arena *arena, const char *text)
{
    return text ? arena_printf(arena, "%s", text) : NULL;
}

struct result package_sources_list(int fd, const char *file, const char *const *markers,
                                   struct arena *arena, struct package_source **sources,
                                   struct error *err)
{
    CLEANUP(parser_stop) struct parser_process parser = {0};
    CLEANUP(buffer_free) struct buffer request = {0};
    struct nv_reader reply;
    struct nv_reader item;
    size_t count = 0;

    *sources = NULL;
    nv_add_text(&request, "file", file);
    nv_add_texts(&request, "marker", markers);
    TRY(parser_start(&parser, PARSER_PACKAGE_SOURCES, fd, err));
    TRY(parser_call(&parser, &request, file, &reply, err));
    for (struct nv_iterator listed = nv_each(&reply, "source");
         count++ < SOURCES_PER_FILE_MAX && nv_next_list(&listed, &item);) {
        const struct package_source source = {
            .host = copy_of(arena, nv_text(&item, "host")),
            .is_plain_http = nv_flag(&item, "is_plain_http"),
            .repository = copy_of(arena, nv_optional_text(&item, "repository")),
            .ssh_prefix = copy_of(arena, nv_optional_text(&item, "ssh_prefix"))};

        if (!consists_of(source.host, LOWER_AND_DIGITS ".-:") ||
            !consists_of(source.repository, PATH_CHARACTERS) ||
            !consists_of(source.ssh_prefix, PATH_CHARACTERS "@:"))
            continue;
        if (!(*sources = arena_alloc(arena, sizeof **sources)))
            break;
        **sources = source;
        sources = &(*sources)->next;
    }
    if (reply.failed)
        return parser_misbehaved(file, err);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
