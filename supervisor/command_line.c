/* Copies a sandbox's command, and takes the real values out of it. */
#include "supervisor/command_line.h"

/* Overwrites one of keyweir's own arguments, which `ps` shows to every user. */
static void wipe_argument(char *argument)
{
    memset(argument, '*', strlen(argument));
}

const char *const *command_line_take(const struct spec *spec, const struct leases *leases,
                                     struct arena *arena)
{
    char **typed = spec->launch->command;
    const char **copy = NULL;
    const struct agent_spec *agent = spec->sandbox->agent;

    /* After `keyweir agent`, the words are the agent's arguments. */
    if (agent && (spec->launch->request.agent || (!typed[0] && !spec->sandbox->command)))
        TEXTS_FOREACH (word, agent->command)
            texts_add(arena, &copy, word);
    else if (!typed[0])
        return spec->sandbox->command;
    for (char **word = typed; *word; word++) {
        CLEANUP(buffer_free) struct buffer concealed = {0};

        texts_add(arena, &copy, arena_string(arena, span_of(*word)));
        if (leases_conceal(leases, span_of(*word), &concealed))
            wipe_argument(*word);
    }
    return copy;
}

const char *const *command_line_conceal(const char *const *command, const struct leases *leases,
                                        struct arena *arena)
{
    const char **copy = NULL;
    bool had_value = false;

    TEXTS_FOREACH (word, command) {
        CLEANUP(buffer_free) struct buffer concealed = {0};

        had_value |= leases_conceal(leases, span_of(word), &concealed);
        texts_add(arena, &copy, arena_printf(arena, "%s", buffer_text(&concealed)));
        arena->failed |= concealed.failed;
    }
    if (had_value)
        notice("the command held a secret's real value, and gets its placeholder instead");
    return copy;
}
