/* Reads `hide` and `expose`, and refuses the entries that would have no effect as written. */
#include <errno.h>
#include <glob.h>

#include "base/charset.h"
#include "base/paths.h"
#include "policy/covers/path_pattern.h"
#include "policy/files/sections.h"

#define WILDCARDS "*?["

enum {
    PATTERNS_MAX = 256, /* each is tried on every path that a guest looks up */
    /* A pattern with wildcards in more names is taken to match if its first folder exists. */
    SEARCHED_LEVELS_MAX = 2,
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
    if (exists(path) || !strpbrk(text, WILDCARDS)) {
        *literal = without_last_slashes(reader->arena, path);
        texts_add(reader->arena, list->paths, *literal);
        return RESULT_OK;
    }
    if (++list->pattern_entries > PATTERNS_MAX)
        return node_error(item, reader->err, "'%s' has more than %d patterns; use fewer", list->key,
                          PATTERNS_MAX);
    return read_cover_pattern(reader, item, machine, list->patterns);
}

/* The folder before a pattern's first wildcard; "" for the root. */
static const char *anchor_of(struct arena *arena, const char *pattern)
{
    size_t len = strcspn(pattern, WILDCARDS);

    while (len && pattern[len] != '/')
        len--;
    return arena_printf(arena, "%.*s", (int)len, pattern);
}

static bool has_anchor(struct arena *arena, const char *folder, const char *pattern)
{
    return exists(arena_printf(arena, "%s%s/", folder, anchor_of(arena, pattern)));
}

/* Whether `entry`, a path or a pattern, names something if it is put after `folder`. */
static bool names_something(struct arena *arena, const char *folder, const char *entry)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};
    size_t levels = 0;
    glob_t found;

    if (exists(arena_printf(arena, "%s%s", folder, entry)))
        return true;
    for (struct span rest = span_of(entry); rest.len;) {
        struct span name = span_split(&rest, '/');

        levels += length_before(name, WILDCARDS) < name.len;
    }
    if (levels > SEARCHED_LEVELS_MAX || strstr(entry, "**"))
        return has_anchor(arena, folder, entry);
    path_pattern_quote(&pattern, span_of(folder));
    buffer_add(&pattern, span_of(entry));

    bool matches = glob(buffer_text(&pattern), GLOB_NOSORT, NULL, &found) == 0;

    globfree(&found);
    return matches;
}

/* Follows the links in as much of the entry as exists. */
static const char *without_links(struct arena *arena, const char *entry)
{
    struct path folder;
    struct path real;

    if (!span_to_string(span_of(anchor_of(arena, entry)), folder.text, sizeof folder.text))
        return entry;
    for (; *folder.text; *strrchr(folder.text, '/') = '\0')
        if (realpath(folder.text, real.text))
            return arena_printf(arena, "%s%s", real.text, entry + strlen(folder.text));
    return entry;
}

static bool may_lie_in_volume(const struct machine_spec *machine, const char *entry,
                              bool is_pattern)
{
    for (size_t i = 0; i < machine->volume_count; i++) {
        const char *source = machine->volumes[i].source;

        if (path_within(entry, source) ||
            (is_pattern && path_pattern_match(entry, source).progress))
            return true;
    }
    return false;
}

static struct result refuse_misplaced(struct reader *reader, const struct node *item,
                                      const char *meant)
{
    const char *below = path_within(meant, reader->folder);

    return node_error(item, reader->err,
                      "'hide' takes the host's paths, and the host has no %s; write %s%s",
                      item->text, below ? "." : "", below ? below : meant);
}

/* Refuses an entry that is written as the guest's path, or as in .gitignore. */
static struct result check_absolute_entry(struct reader *reader, const struct node *item,
                                          const struct machine_spec *machine, bool is_pattern)
{
    struct arena *arena = reader->arena;

    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];
        const char *below = path_within(item->text, volume->target);

        if (below && (names_something(arena, volume->source, below) ||
                      (is_pattern && has_anchor(arena, volume->source, below))))
            return refuse_misplaced(reader, item,
                                    arena_printf(arena, "%s%s", volume->source, below));
    }
    if (names_something(arena, reader->folder, item->text) ||
        (is_pattern && !has_anchor(arena, "", item->text) &&
         has_anchor(arena, reader->folder, item->text)))
        return refuse_misplaced(reader, item,
                                arena_printf(arena, "%s%s", reader->folder, item->text));
    return RESULT_OK;
}

/* An entry that names nothing leaves the file that was meant readable. `literal` is as in
 * read_entry(). */
static struct result check_hidden(struct reader *reader, const struct node *item,
                                  const char *literal, struct machine_spec *machine)
{
    struct arena *arena = reader->arena;
    const char *entry = literal ? literal : item->text;

    if (*entry != '/' || (literal && (exists(literal) || errno == EACCES)))
        return RESULT_OK;

    bool is_in_volume = may_lie_in_volume(machine, without_links(arena, entry), !literal);

    if (!literal && (is_in_volume || names_something(arena, "", entry)))
        return RESULT_OK;
    if (!is_in_volume && item->text[0] == '/')
        TRY(check_absolute_entry(reader, item, machine, !literal));
    texts_add(arena, &machine->warnings,
              arena_printf(arena, "'hide' has %s, which %s%s", entry,
                           literal ? "does not exist" : "matches nothing",
                           is_in_volume            ? "; in a volume, it is hidden once it does"
                           : machine->volume_count ? " and lies in no volume"
                                                   : ""));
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
    ITEMS_FOREACH (item, hidden) {
        const char *literal;

        TRY(read_entry(reader, item, may_look, &sandbox->machine, &hide, &literal));
        if (may_look)
            TRY(check_hidden(reader, item, literal, &sandbox->machine));
    }
    TRY(check_item_count(reader, exposed));
    ITEMS_FOREACH (item, exposed)
        TRY(read_exposed(reader, item, may_look, &expose, sandbox));
    return RESULT_OK;
}
