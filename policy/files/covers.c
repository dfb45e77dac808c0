/* Reads `hide` and `expose`, and refuses the entries that would have no effect as written. */
#include "policy/files/sections.h"

enum {
    PATTERNS_MAX = 256 /* each is tried on every path that a guest looks up */
};

/* Where the entries of `hide` or `expose` go. */
struct cover_list {
    const char *key;
    const char ***paths;
    const char ***patterns;
    size_t pattern_entries;
};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static struct result check_spelling(struct reader *reader, const struct node *item, const char *key,
                                    const char *text)
{
    if (strchr(text, '$') || (text[0] == '~' && text[1] && text[1] != '/'))
        return node_error(item, reader->err,
                          "'%s' expands only ~/ in a path; write ~/ for your home folder, or else "
                          "the whole path",
                          key);
    if (strchr(text, '{'))
        return node_error(item, reader->err,
                          "'%s' does not expand braces; write an entry for each choice, such as "
                          "\"*.pem\" and \"*.key\"",
                          key);
    if (text[0] == '!')
        return node_error(item, reader->err,
                          "'%s' has no exceptions with '!'; narrow the other entries, or write "
                          "./ before a name that starts with it",
                          key);
    return RESULT_OK;
}

static const char *without_last_slashes(struct arena *arena, const char *path)
{
    size_t len = strlen(path);

    while (len > 1 && path[len - 1] == '/')
        len--;
    return arena_printf(arena, "%.*s", (int)len, path);
}

/* `literal` becomes the entry's path, or NULL if it is a pattern. */
static struct result read_entry(struct reader *reader, const struct node *item, bool may_look,
                                const struct machine_spec *machine, struct cover_list *list,
                                const char **literal)
{
    const char *text = "";
    const char *path;

    *literal = NULL;
    TRY(read_text(reader, item, &text));
    if (!*text)
        return node_error(item, reader->err, "'%s' has an empty path; remove it", list->key);
    TRY(resolve_path(reader, text, &path));
    if (!may_look || !exists(path))
        TRY(check_spelling(reader, item, list->key, text));
    /* A name such as pages/[id] means the file that has it. */
    if (exists(path) || !strpbrk(text, "*?[")) {
        *literal = without_last_slashes(reader->arena, path);
        texts_add(reader->arena, list->paths, *literal);
        return RESULT_OK;
    }
    if (++list->pattern_entries > PATTERNS_MAX)
        return node_error(item, reader->err, "'%s' has more than %d patterns; use fewer", list->key,
                          PATTERNS_MAX);
    return read_cover_pattern(reader, item, machine, list->patterns);
}

/* A relative path that leads nowhere was probably meant as a variable, or as one in the home. */
static struct result check_exposed_path(struct reader *reader, const struct node *item,
                                        const char *text, const char *path)
{
    const char *in_home;

    if (text[0] == '/' || text[0] == '~' || strncmp(text, "./", 2) == 0 || exists(path))
        return RESULT_OK;
    if (is_variable_name(text))
        return node_error(item, reader->err,
                          "'expose' takes this for a path, and there is no such file; write a "
                          "variable as $NAME, or a file as ./NAME");
    TRY(resolve_path(reader, arena_printf(reader->arena, "~/%s", text), &in_home));
    if (exists(in_home))
        return node_error(item, reader->err,
                          "'expose' looks for %s beside the Sandboxfile, where there is none; "
                          "write ~/%s for the one in your home folder",
                          text, text);
    return RESULT_OK;
}

static struct result read_exposed(struct reader *reader, const struct node *item, bool may_look,
                                  struct cover_list *list, struct sandbox *sandbox)
{
    const char *text = "";
    const char *path = "";

    TRY(read_text(reader, item, &text));
    if (*text != '$' || !is_variable_name(text + 1)) {
        TRY(read_entry(reader, item, may_look, &sandbox->machine, list, &path));
        return may_look && path ? check_exposed_path(reader, item, text, path) : RESULT_OK;
    }
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (texts_contain(sandbox->secrets[i].variables, span_of(text + 1)))
            return node_error(item, reader->err,
                              "%s holds a secret's placeholder; remove it from 'expose'", text + 1);
    texts_add(reader->arena, &sandbox->expose_variables,
              arena_printf(reader->arena, "%s", text + 1));
    return RESULT_OK;
}

struct result read_covers(struct reader *reader, bool may_look, struct sandbox *sandbox)
{
    const struct node *hidden = node_get(sandbox->node, "hide");
    const struct node *exposed = node_get(sandbox->node, "expose");
    struct cover_list hide = {
        .key = "hide", .paths = &sandbox->hide, .patterns = &sandbox->hide_patterns};
    struct cover_list expose = {
        .key = "expose", .paths = &sandbox->expose, .patterns = &sandbox->expose_patterns};

    TRY(check_item_count(reader, hidden));
    ITEMS_FOREACH (item, hidden)
        TRY(read_entry(reader, item, may_look, &sandbox->machine, &hide, &(const char *){NULL}));
    TRY(check_item_count(reader, exposed));
    ITEMS_FOREACH (item, exposed)
        TRY(read_exposed(reader, item, may_look, &expose, sandbox));
    return RESULT_OK;
}
