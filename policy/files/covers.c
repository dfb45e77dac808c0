/* Reads `hide` and `expose`, and refuses the entries that would have no effect as written. */
#include "policy/files/sections.h"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static struct result read_path(struct reader *reader, const struct node *item, const char *key,
                               bool may_look, const char **path)
{
    const char *text = "";

    TRY(read_text(reader, item, &text));
    if (!*text)
        return node_error(item, reader->err, "'%s' has an empty path; remove it", key);
    TRY(resolve_path(reader, text, path));
    if (may_look && exists(*path)) /* such as pages/[id] */
        return RESULT_OK;
    if (strchr(text, '$') || (text[0] == '~' && text[1] && text[1] != '/'))
        return node_error(item, reader->err,
                          "'%s' expands only ~/ in a path; write ~/ for your home folder, or else "
                          "the whole path",
                          key);
    if (strpbrk(text, "*?[{"))
        return node_error(item, reader->err,
                          "'%s' takes no patterns; name each file, or the folder that holds them",
                          key);
    return RESULT_OK;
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
                                  struct sandbox *sandbox)
{
    const char *text = "";
    const char *path = "";

    TRY(read_text(reader, item, &text));
    if (*text != '$' || !is_variable_name(text + 1)) {
        TRY(read_path(reader, item, "expose", may_look, &path));
        texts_add(reader->arena, &sandbox->expose, path);
        return may_look ? check_exposed_path(reader, item, text, path) : RESULT_OK;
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

    TRY(check_item_count(reader, hidden));
    ITEMS_FOREACH (item, hidden) {
        const char *path = "";

        TRY(read_path(reader, item, "hide", may_look, &path));
        texts_add(reader->arena, &sandbox->hide, path);
    }
    TRY(check_item_count(reader, exposed));
    ITEMS_FOREACH (item, exposed)
        TRY(read_exposed(reader, item, may_look, sandbox));
    return RESULT_OK;
}
