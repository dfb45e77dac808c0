/* A project's lock file or git's settings, and a file of the user's for an agent. A sandbox may
 * have written each. No source could widen a rule, and no text around a key keeps that in the file.
 *
 * The first byte chooses the kind of file. The key is put in the place of the first '~'. */
#include "base/file.h"
#include "parsers/package_sources.h"
#include "tests/fuzz/rig/parser.h"
#include "vm-launcher/inspect/redact/redact.h"

#define KEY "ghp_q7Zp2Lx9Vb4Nm8Kcw3Ty6Hd1Rf5Gj0Sa"

static void check_sources(struct span text, const char *const *markers)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct package_source *source;
    AUTO_CLOSE int fd = -1;
    struct error err;

    parser_answer_by(package_sources_handle);
    require_ok(file_in_memory("lock", text, &fd, &err));
    require_ok(package_sources_list(fd, "lock", markers, &arena, &source, &err));
    for (; source; source = source->next)
        require(!strpbrk(source->host, "*\"{/@\\") &&
                !(source->repository && strpbrk(source->repository, "*\"{\\")));
}

static void check_key_goes(const char *path, struct span around)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    bool had_keys = false;

    /* libFuzzer learns the key from comparisons, and may write it anywhere. */
    bool is_planted_only = !is_subsequence(SPAN(KEY), around) && !span_find(around, SPAN("\0"));

    buffer_add(&text, span_split(&around, '~'));
    buffer_add(&text, SPAN(" " KEY " "));
    buffer_add(&text, around);

    const struct agent_file file = {.path = path,
                                    .bytes = buffer_span(&text),
                                    .without = (const char *[]){"hooks", "a.b", NULL}};
    enum file_verdict verdict = redact_agent_file(&file, NULL, &had_keys, &out);

    if (is_planted_only)
        require(verdict == FILE_HIDDEN ||
                (verdict == FILE_REDACTED && !span_find(buffer_span(&out), SPAN(KEY))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    char kind = (char)cursor_u8(&in);

    if (kind == 'L')
        check_sources(in.rest, (const char *[]){"resolved", "git", "\n", NULL});
    else if (kind == 'G')
        check_sources(in.rest, NULL);
    else
        check_key_goes(kind == 'J' ? "/a.json" : kind == 'T' ? "/a.toml" : "/a.md", in.rest);
    return 0;
}
