/* Other tools' names for keyweir's commands. */
#include "cli/common/unknown_command.h"

#include "policy/files/values.h"

static const struct {
    const char *parent;
    const char *words;
    const char *meant;
} other_names[] = {
    {.parent = "", .words = "ps list status inspect", .meant = "ls"},
    {.parent = "", .words = "shell sh bash ssh enter", .meant = "exec ID"},
    {.parent = "", .words = "up start create", .meant = "run -d"},
    {.parent = "", .words = "kill down rm", .meant = "stop ID"},
    {.parent = "", .words = "pull", .meant = "image pull NAME"},
    {.parent = "", .words = "images", .meant = "image ls"},
    {.parent = "", .words = "rmi", .meant = "image rm NAME"},
    {.parent = "", .words = "build", .meant = "image build"},
    {.parent = "", .words = "load", .meant = "image import PATH NAME"},
    {.parent = "", .words = "volume volumes", .meant = "disk ls"},
    {.parent = "", .words = "show events history", .meant = "audit show"},
    {.parent = "", .words = "verify", .meant = "audit verify"},
    {.parent = "", .words = "serve", .meant = "audit serve"},
    {.parent = "", .words = "validate config lint", .meant = "check"},
    {.parent = "", .words = "info", .meant = "doctor"},
    {.parent = "", .words = "logout", .meant = "agent logout"},
    {.parent = "", .words = "claude codex gemini opencode", .meant = "agent NAME"},
    {.parent = "audit ", .words = "list ps", .meant = "ls"},
    {.parent = "audit ", .words = "log logs cat", .meant = "show"},
    {.parent = "audit ", .words = "tail follow", .meant = "show --follow"},
};

static const char *meant_by(const char *parent, const char *word)
{
    for (size_t i = 0; i < COUNT_OF(other_names); i++)
        for (struct span rest = span_of(other_names[i].words); rest.len;)
            if (span_is(span_split(&rest, ' '), word) && strcmp(other_names[i].parent, parent) == 0)
                return other_names[i].meant;
    return NULL;
}

int unknown_command_report(const char *parent, const char *word, const char *known)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *meant = meant_by(parent, word);
    const char *hint = meant ? arena_printf(&arena, "; did you mean 'keyweir %s%s'?", parent, meant)
                             : nearest_word(&arena, word, known);

    if (word[0] == '-')
        notice("unknown command '%s%s'; options go after the command, see 'keyweir %s--help'",
               parent, word, parent);
    else
        notice("unknown command '%s%s'%s", parent, word,
               *hint ? hint : arena_printf(&arena, "; see 'keyweir %s--help'", parent));
    return EXIT_USAGE;
}
