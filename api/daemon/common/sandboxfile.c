/* Writes a Sandboxfile as JSON that a YAML parser reads in the same way. */
#include "api/daemon/common/sandboxfile.h"

#include "base/cleanup.h"

enum {
    SANDBOXFILE_MAX = 128 << 10
};

/* Escapes the characters that JSON allows, but that YAML refuses or takes for line breaks: those
 * in `escapes`, and the C1 controls. */
static void add_as_yaml(struct buffer *out, struct span json)
{
    static const char *const escapes[][2] = {{"\x7f", "007f"},   {"\u2028", "2028"},
                                             {"\u2029", "2029"}, {"\ufeff", "feff"},
                                             {"\ufffe", "fffe"}, {"\uffff", "ffff"}};

    for (size_t len; json.len; json = span_after(json, len)) {
        size_t i = 0;

        while (i < COUNT_OF(escapes) && !span_starts_with(json, span_of(escapes[i][0])))
            i++;
        len = i < COUNT_OF(escapes) ? strlen(escapes[i][0]) : 1;
        if (i < COUNT_OF(escapes))
            buffer_printf(out, "\\u%s", escapes[i][1]);
        else if (json.data[0] == '\xc2' && (uint8_t)json.data[1] < 0xa0)
            buffer_printf(out, "\\u%04x", (uint8_t)json.data[len++]);
        else
            buffer_add(out, span_first(json, 1));
    }
}

struct result sandboxfile_write(const char *name, const json_t *keys, struct buffer *out,
                                struct error *err)
{
    json_auto_t *file = json_pack("{s:{s:O}}", "sandboxes", name, keys);
    AUTO_FREE char *text = json_dumps(file, JSON_COMPACT);

    add_as_yaml(out, span_of(text));
    if (out->len > SANDBOXFILE_MAX)
        return error_usage(err,
                           "a sandbox's description has at most 128 KiB; use wildcards or presets");
    return text && !out->failed ? RESULT_OK : error_no_memory(err);
}
