/* Reads a shell script statement by statement, for the files that it names. */
#include "parsers/program/sourced.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/charset.h"
#include "base/paths.h"
#include "parsers/program/script.h"
#include "parsers/redactor.h"
#include "policy/files/key_shapes.h"

enum {
    /* Each pair of braces multiplies the work of glob(). */
    BRACES_MAX = 4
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

static const char *value_of(const struct sourced *sourced, struct span name)
{
    const char *assigned = table_get(&sourced->variables, name);

    if (assigned)
        return assigned;
    TEXTS_FOREACH (variable, sourced->env)
        if (span_starts_with(span_of(variable), name) && variable[name.len] == '=')
            return variable + name.len + 1;
    return NULL;
}

/* The word as a pattern for glob(); NULL if part of it is unknown. */
static const char *expand(struct sourced *sourced, struct span word)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};
    size_t open_defaults = 0;

    while (word.len && pattern.len < PATH_MAX) {
        char c = word.data[0];

        word = span_after(word, 1);
        if (c == '~' && !pattern.len) {
            buffer_add(&pattern, span_of(sourced->home));
        } else if (c == '}' && open_defaults) {
            open_defaults--;
        } else if (c == '$') {
            bool has_brace = span_starts_with(word, SPAN("{"));
            struct span name = span_after(word, has_brace);

            name = span_first(name, variable_name_length(name));
            word = span_after(word, has_brace + name.len);

            const char *value = value_of(sourced, name);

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
    sourced->arena.failed |= pattern.failed;
    return word.len || !pattern.len ? NULL
                                    : arena_printf(&sourced->arena, "%s", buffer_text(&pattern));
}

static void assign(struct sourced *sourced, struct span name, const char *value)
{
    if (value)
        sourced->arena.failed |= result_failed(table_put(&sourced->variables, name, (void *)value));
}

/* The system's files hold no keys of the user's, not even of root's. */
static bool is_users_file(const char *path)
{
    struct stat status;

    return path[0] == '/' && !path_within(path, "/usr") && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

static void add_matches(struct sourced *sourced, struct span word, const char ***list)
{
    const char *pattern = expand(sourced, word);
    glob_t found = {0};
    size_t braces = 0;

    for (const char *c = pattern; c && *c; c++)
        braces += *c == '{';
    if (!pattern || braces > BRACES_MAX)
        return;
    /* A shell mostly starts in the home folder. */
    if (!is_one_of(pattern[0], "/{") && sourced->home)
        pattern = arena_printf(&sourced->arena, "%s/%s", sourced->home, pattern);
    sourced->arena.failed |= glob(pattern, GLOB_BRACE, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc && !sourced->has_too_many_paths; i++) {
        struct span path = span_of(found.gl_pathv[i]);

        if (table_get(&sourced->seen, path) || !is_users_file(path.data))
            continue;
        sourced->has_too_many_paths = sourced->seen.count == SOURCED_MAX;
        sourced->arena.failed |= result_failed(table_put(&sourced->seen, path, sourced));
        if (!sourced->has_too_many_paths)
            texts_add(&sourced->arena, list, arena_printf(&sourced->arena, "%s", path.data));
    }
    globfree(&found);
}

/* The variable of `for NAME in WORDS`, or of zsh's `for NAME (WORDS)`, stands for all the words. */
static void read_loop(struct sourced *sourced, struct span rest)
{
    CLEANUP(buffer_free) struct buffer words = {0};
    struct span name = take_word(&rest);

    if (!take_word(&rest).len && span_starts_with(rest, SPAN("(")))
        rest = span_after(rest, 1);
    for (struct span word; (word = take_word(&rest)).len && words.len < PATH_MAX;) {
        const char *pattern = expand(sourced, word);

        if (pattern)
            buffer_printf(&words, "%s%s", words.len ? "," : "", pattern);
    }
    sourced->arena.failed |= words.failed;
    assign(sourced, name, arena_printf(&sourced->arena, "{%s}", buffer_text(&words)));
}

/* `value` goes on to the end of the script. */
static void read_assignment(struct sourced *sourced, struct span name, struct span value)
{
    static const char *const readers[] = {"$(cat ", "$(<", "`cat ", "(cat ", NULL};
    struct span bare = span_after(value, span_starts_with(value, SPAN("\"")));

    TEXTS_FOREACH (reader, readers)
        if (span_starts_with(bare, span_of(reader)) && names_credential(name)) {
            struct span argument = span_after(bare, strlen(reader));

            argument = span_first(argument, length_before(argument, "`)\n"));
            add_matches(sourced, take_word(&argument), &sourced->key_files);
            return;
        }
    assign(sourced, name, expand(sourced, take_word(&value)));
}

static void read_statement(struct sourced *sourced, struct span *rest)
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
        add_matches(sourced, take_word(&arguments), &sourced->files);
    } else if (span_is(word, "for")) {
        read_loop(sourced, arguments);
    } else if (span_is(word, "set")) { /* fish */
        do
            name = take_word(&arguments);
        while (span_starts_with(name, SPAN("-")));
        read_assignment(sourced, name, span_after(arguments, 1));
    } else if (name.len && span_starts_with(span_after(word, name.len), SPAN("="))) {
        read_assignment(sourced, name,
                        span_after(span_bytes(word.data, word.len + rest->len), name.len + 1));
    }
    while (word.len && word.data[0] != '#')
        word = take_word(rest);
    *rest = span_after(*rest, word.len ? length_before(*rest, "\n") : 1);
}

void sourced_find(struct sourced *sourced, struct span script)
{
    while (script.len && !sourced->arena.failed)
        read_statement(sourced, &script);
}
