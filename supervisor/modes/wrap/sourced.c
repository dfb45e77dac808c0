#include "supervisor/modes/wrap/sourced.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/charset.h"
#include "base/paths.h"
#include "policy/files/key_shapes.h"
#include "supervisor/modes/wrap/script.h"

enum {
    /* Each pair of braces multiplies the work of glob(). */
    BRACES_MAX = 4
};

struct search {
    struct sourced *sourced;
    struct arena *arena;
    const char *home;
};

/* Takes the next word of a statement, with its quotes. Empty at the statement's end. */
static struct span take_word(struct span *rest)
{
    char quote = '\0';
    size_t len = 0;

    while (rest->len &&
           (is_one_of(rest->data[0], " \t\r") || span_starts_with(*rest, SPAN("\\\n"))))
        *rest = span_after(*rest, rest->data[0] == '\\' ? 2 : 1);
    /* A quote ends with its line, so that one in a here-document cannot swallow the script. */
    for (; len < rest->len && !is_one_of(rest->data[len], quote ? "\n" : " \t\r\n;&|()"); len++)
        if (quote ? rest->data[len] == quote : is_one_of(rest->data[len], "\"'"))
            quote = quote ? '\0' : rest->data[len];

    struct span word = span_first(*rest, len);

    *rest = span_after(*rest, len);
    return word;
}

static const char *value_of(const struct search *search, struct span name)
{
    const char *assigned = table_get(&search->sourced->variables, name);
    char text[NAME_MAX];

    if (assigned || !span_to_string(name, text, sizeof text))
        return assigned;
    return getenv(text);
}

/* The word as a pattern for glob(); NULL if part of it is unknown. */
static const char *expand(const struct search *search, struct span word)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};
    size_t open_defaults = 0;

    while (word.len && pattern.len < PATH_MAX) {
        char c = word.data[0];

        word = span_after(word, 1);
        if (c == '~' && !pattern.len) {
            buffer_add(&pattern, span_of(search->home));
        } else if (c == '}' && open_defaults) {
            open_defaults--;
        } else if (c == '$') {
            bool has_brace = span_starts_with(word, SPAN("{"));
            struct span name = span_after(word, has_brace);

            name = span_first(name, variable_name_length(name));
            word = span_after(word, has_brace + name.len);

            const char *value = value_of(search, name);

            if (value) {
                buffer_add(&pattern, span_of(value));
                word = span_after(word, has_brace ? length_before(word, "}") + 1 : 0);
            } else if (has_brace && span_starts_with(word, SPAN(":-"))) {
                word = span_after(word, strlen(":-"));
                open_defaults++;
            } else {
                return NULL;
            }
        } else if (!is_one_of(c, "\"'")) {
            buffer_add(&pattern, span_bytes(&c, 1));
        }
    }
    search->arena->failed |= pattern.failed;
    return word.len || !pattern.len ? NULL
                                    : arena_printf(search->arena, "%s", buffer_text(&pattern));
}

static void assign(const struct search *search, struct span name, const char *value)
{
    if (value)
        search->arena->failed |=
            result_failed(table_put(&search->sourced->variables, name, (void *)value));
}

/* The system's files hold no keys of the user's, not even of root's. */
static bool is_users_file(const char *path)
{
    struct stat status;

    return path[0] == '/' && !path_within(path, "/usr") && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

static void add_matches(const struct search *search, struct span word, const char ***list)
{
    struct sourced *sourced = search->sourced;
    const char *pattern = expand(search, word);
    glob_t found = {0};
    size_t braces = 0;

    for (const char *c = pattern; c && *c; c++)
        braces += *c == '{';
    if (!pattern || braces > BRACES_MAX)
        return;
    /* A shell mostly starts in the home folder. */
    if (!is_one_of(pattern[0], "/{") && search->home)
        pattern = arena_printf(search->arena, "%s/%s", search->home, pattern);
    search->arena->failed |= glob(pattern, GLOB_BRACE, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc && !sourced->is_cut_short; i++) {
        struct span path = span_of(found.gl_pathv[i]);

        if (table_get(&sourced->seen, path) || !is_users_file(path.data))
            continue;
        sourced->is_cut_short = sourced->seen.count == SOURCED_MAX;
        search->arena->failed |= result_failed(table_put(&sourced->seen, path, sourced));
        if (!sourced->is_cut_short)
            texts_add(search->arena, list, arena_printf(search->arena, "%s", path.data));
    }
    globfree(&found);
}

/* The variable of `for NAME in WORDS`, or of zsh's `for NAME (WORDS)`, stands for all the words. */
static void read_loop(const struct search *search, struct span rest)
{
    CLEANUP(buffer_free) struct buffer words = {0};
    struct span name = take_word(&rest);

    if (!take_word(&rest).len && span_starts_with(rest, SPAN("(")))
        rest = span_after(rest, 1);
    for (struct span word; (word = take_word(&rest)).len && words.len < PATH_MAX;) {
        const char *pattern = expand(search, word);

        if (pattern)
            buffer_printf(&words, "%s%s", words.len ? "," : "", pattern);
    }
    search->arena->failed |= words.failed;
    assign(search, name, arena_printf(search->arena, "{%s}", buffer_text(&words)));
}

/* `value` goes on to the end of the script. */
static void read_assignment(const struct search *search, struct span name, struct span value)
{
    static const char *const readers[] = {"$(cat ", "$(<", "`cat ", "(cat ", NULL};
    struct span bare = span_after(value, span_starts_with(value, SPAN("\"")));

    TEXTS_FOREACH (reader, readers)
        if (span_starts_with(bare, span_of(reader)) && names_credential(name)) {
            struct span argument = span_after(bare, strlen(reader));

            argument = span_first(argument, length_before(argument, "`)\n"));
            add_matches(search, take_word(&argument), &search->sourced->key_files);
            return;
        }
    assign(search, name, expand(search, take_word(&value)));
}

static void read_statement(const struct search *search, struct span *rest)
{
    static const char *const before_commands[] = {"then",   "do",    "else", "if",      "{",
                                                  "and",    "or",    "!",    "builtin", "command",
                                                  "export", "local", NULL};
    struct span word = take_word(rest);

    while (texts_contain(before_commands, word))
        word = take_word(rest);

    struct span name = span_first(word, variable_name_length(word));
    struct span arguments = *rest;

    if (span_is(word, ".") || span_is(word, "\\.") || span_is(word, "source")) {
        add_matches(search, take_word(&arguments), &search->sourced->files);
    } else if (span_is(word, "for")) {
        read_loop(search, arguments);
    } else if (span_is(word, "set")) { /* fish */
        do
            name = take_word(&arguments);
        while (span_starts_with(name, SPAN("-")));
        read_assignment(search, name, span_after(arguments, 1));
    } else if (name.len && span_starts_with(span_after(word, name.len), SPAN("="))) {
        read_assignment(search, name,
                        span_after(span_bytes(word.data, word.len + rest->len), name.len + 1));
    }
    while (word.len && word.data[0] != '#')
        word = take_word(rest);
    *rest = span_after(*rest, word.len ? length_before(*rest, "\n") : 1);
}

void sourced_find(struct sourced *sourced, struct arena *arena, const char *home,
                  struct span script)
{
    const struct search search = {.sourced = sourced, .arena = arena, .home = home};

    while (script.len && !arena->failed)
        read_statement(&search, &script);
}

void sourced_free(struct sourced *sourced)
{
    table_forget(&sourced->seen);
    table_forget(&sourced->variables);
}
