/* microsandbox puts its `scripts` on the guest's PATH. An imported command that runs a script gets
 * the script's text built in. */
#include <ctype.h>

#include "base/text.h"
#include "policy/compat/draft.h"

enum {
    SCRIPTS_MAX = 64,
    SCRIPT_NAME_MAX = 255,
};

struct script_set {
    const struct node *all[SCRIPTS_MAX];
    bool is_needed[SCRIPTS_MAX];
    size_t count;
    size_t mentions;
};

static bool is_in_name(char c)
{
    return isalnum((uint8_t)c) || c == '_' || c == '-' || c == '.';
}

static bool mentions(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return true;
    return false;
}

/* Marks the scripts that `text` may run, and those that they may run in turn. */
static void find_needed(struct script_set *scripts, const char *text)
{
    for (size_t i = 0; i < scripts->count; i++) {
        if (!mentions(text, scripts->all[i]->key->text))
            continue;
        scripts->mentions++;
        if (!scripts->is_needed[i]) {
            scripts->is_needed[i] = true;
            find_needed(scripts, node_text(scripts->all[i]));
        }
    }
}

/* The words before a command that give it the scripts on its PATH. */
static json_t *installer(struct import_draft *draft, const struct script_set *scripts,
                         const char *shell)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_printf(&text, "set -e; bin=$(mktemp -d)\n");
    for (size_t i = 0; i < scripts->count; i++) {
        if (!scripts->is_needed[i])
            continue;
        buffer_printf(&text, "printf '%%s\\n' ");
        text_for_shell(&text,
                       span_of(arena_printf(&draft->arena, "#!%s%s",
                                            strchr(shell, '/') ? "" : "/usr/bin/env ", shell)));
        buffer_printf(&text, " ");
        text_for_shell(&text, span_of(node_text(scripts->all[i])));
        buffer_printf(&text, " >\"$bin/%s\"\n", scripts->all[i]->key->text);
    }
    buffer_printf(&text, "chmod +x \"$bin\"/*; PATH=$bin:$PATH; exec \"$@\"");
    draft->arena.failed |= text.failed;
    return json_pack("[ssss]", "/bin/sh", "-c", buffer_text(&text), "sh");
}

static void list_scripts(struct import_draft *draft, const struct node *map,
                         struct script_set *scripts)
{
    for (const struct node *script = map && map->kind == NODE_MAP ? map->children : NULL; script;
         script = script->next) {
        const char *name = script->key->text;

        if (scripts->count == SCRIPTS_MAX || !is_plain_name(name, SCRIPT_NAME_MAX))
            draft_note_loss(
                draft, script,
                "the script '%s' is left out: only %d are read, with letters, digits, '.', "
                "'_' and '-' in their names",
                name, SCRIPTS_MAX);
        else if (draft_can_use(draft, script))
            scripts->all[scripts->count++] = script;
    }
}

static void prepend_scripts(struct import_draft *draft, const struct script_set *scripts,
                            const char *shell, json_t *words)
{
    const char *program = json_string_value(json_array_get(words, 0));
    json_auto_t *before = NULL;

    for (size_t i = 0; i < scripts->count && scripts->mentions == 1; i++)
        if (span_is(span_of(program), scripts->all[i]->key->text))
            before = json_pack("[sss]", shell, "-c", node_text(scripts->all[i]));
    if (!before)
        before = installer(draft, scripts, shell);
    draft->arena.failed |= !before;
    for (size_t i = 0; i < json_array_size(before); i++)
        draft->arena.failed |= json_array_insert(words, i, json_array_get(before, i)) < 0;
}

void import_scripts(struct import_draft *draft, const struct node *theirs, json_t *ours)
{
    static const char *const keys[] = {"entrypoint", "command", NULL};
    const char *shell = node_text(node_get(theirs, "shell"));
    struct script_set scripts = {0};
    json_t *first = NULL;

    list_scripts(draft, node_get(theirs, "scripts"), &scripts);
    TEXTS_FOREACH (key, keys) {
        json_t *words = json_object_get(ours, key);

        if (!first && json_array_size(words))
            first = words;
        for (size_t i = 0; i < json_array_size(words); i++)
            if (json_is_string(json_array_get(words, i)))
                find_needed(&scripts, json_string_value(json_array_get(words, i)));
    }
    if (scripts.mentions)
        prepend_scripts(draft, &scripts, *shell ? shell : "/bin/sh", first);
    for (size_t i = 0; i < scripts.count; i++)
        if (!scripts.is_needed[i])
            draft_note_loss(draft, scripts.all[i],
                            "the script '%s' is left out; give its text after 'run --'",
                            scripts.all[i]->key->text);
}
