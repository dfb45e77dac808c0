/* A shell's start-up file that a sandbox wrote. It changes exactly when keys are reported, and no
 * text around an exported key keeps that key in the file. The files that it reads are named once
 * each, by absolute paths.
 *
 *   S  the rest is the script; the key is put in the place of its first '%'
 *   R  the rest is the reply of a parser that was taken over */
#include "parsers/program/script.h"

#include <glob.h>

#include "parsers/program/sourced.h"
#include "parsers/redactor.h"
#include "tests/fuzz/rig/home.h"
#include "tests/fuzz/rig/parser.h"

#define KEY "q7Zp2Lx9Vb4Nm8Kc"

static const char *const exposed[] = {"EXPOSED_TOKEN", NULL};
static const char *const files[] = {"a.sh", "b.sh", "token", NULL};
static const char *home;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    home_make();
    home = getenv("HOME");
    TEXTS_FOREACH (file, files)
        home_write(file, SPAN(""));
    return 0;
}

typedef int glob_function(const char *pattern, int flags, int (*on_error)(const char *, int),
                          glob_t *found);
glob_function real_glob __asm__("__real_glob");
glob_function glob_in_home REPLACES(glob);

/* Matches only directly in the fuzzer's home, so that no input walks the machine's folders. */
int glob_in_home(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    struct span rest = span_of(pattern);

    if (!span_starts_with(rest, span_of(home)))
        return GLOB_NOMATCH;
    rest = span_after(rest, strlen(home));
    if (span_split(&rest, '/').len || span_find(rest, SPAN("/")))
        return GLOB_NOMATCH;
    return real_glob(pattern, flags, on_error, found);
}

static bool keeps_key(struct span script)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    bool had_keys = redact_script(script, exposed, &out);

    require(had_keys != span_equal(buffer_span(&out), script));
    return span_find(buffer_span(&out), SPAN(KEY));
}

static void check_redaction(struct span script)
{
    CLEANUP(buffer_free) struct buffer with_key = {0};

    keeps_key(script);
    /* libFuzzer learns the key from comparisons, and may write it anywhere. */
    if (is_subsequence(SPAN(KEY), script))
        return;
    buffer_add(&with_key, span_split(&script, '%'));
    /* The empty line ends a line that a backslash continues. */
    buffer_add(&with_key, SPAN("\n\nexport SERVICE_TOKEN=" KEY "\n"));
    buffer_add(&with_key, script);
    require(!keeps_key(buffer_span(&with_key)));
}

static void check_paths(const char **paths)
{
    TEXTS_FOREACH (path, paths)
        require(path[0] == '/' && strlen(path) < PATH_MAX);
    require(texts_count(paths) <= SOURCED_MAX);
}

static void check_named_once(const char **paths, struct table *named)
{
    check_paths(paths);
    TEXTS_FOREACH (path, paths) {
        require(access(path, F_OK) == 0 && !table_get(named, span_of(path)));
        require_ok(table_put(named, span_of(path), named));
    }
}

static void check_sourced(struct span script)
{
    CLEANUP(table_forget) struct table named = {0};
    struct sourced sourced = {.home = home, .env = (const char *[]){"NAME=a", NULL}};

    sourced_find(&sourced, script);
    require(!sourced.arena.failed);
    check_named_once(sourced.files, &named);
    check_named_once(sourced.key_files, &named);
    table_forget(&sourced.seen);
    table_forget(&sourced.variables);
    arena_free(&sourced.arena);
}

static void check_forged_reply(struct span reply)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(redactor_close) struct redactor redactor = {.arena = &arena};
    struct redacted_file redacted;
    struct error err;

    parser_answer_with(reply);
    if (result_failed(redactor_clean_start_up(&redactor, ".profile", SPAN(""), &redacted, &err)))
        require(*err.text);
    check_paths(redactor.sourced_files);
    check_paths(redactor.key_files);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));

    if (cursor_u8(&in) == 'R') {
        check_forged_reply(in.rest);
    } else {
        check_redaction(in.rest);
        check_sourced(in.rest);
    }
    return 0;
}
