/* Answers a request about one start-up file: its text without keys, and the files that it reads. */
#include "parsers/program/handlers.h"
#include "parsers/program/script.h"
#include "parsers/program/sourced.h"

struct result start_up_file_handle(struct nv_reader *request, struct buffer *reply,
                                   struct error *err)
{
    /* A file can use the variables that an earlier one has assigned. */
    static struct sourced sourced;

    CLEANUP(arena_free) struct arena arena = {0};
    struct span text = nv_bytes(request, "text");
    const char **exposed = nv_texts(request, "exposed", &arena);

    sourced.home = nv_optional_text(request, "home");
    sourced.env = nv_texts(request, "variable", &arena);
    sourced.files = sourced.key_files = NULL;
    sourced_find(&sourced, text);
    nv_add_texts(reply, "sourced", sourced.files);
    nv_add_texts(reply, "key_file", sourced.key_files);
    nv_add_number(reply, "has_too_many_paths", sourced.has_too_many_paths);

    size_t start = nv_begin(reply, "text");
    /* A start-up folder may hold programs, which are left as they are. */
    bool had_keys = !span_find(text, SPAN("\0")) && redact_script(text, exposed, reply);

    nv_end(reply, start);
    nv_add_number(reply, "had_keys", had_keys);
    return arena.failed || sourced.arena.failed ? error_no_memory(err) : RESULT_OK;
}
