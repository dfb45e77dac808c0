/* `keyweir discard`: removes the changes that are kept of runs. */
#include "base/cleanup.h"
#include "cli/commands/command.h"
#include "cli/common/kept_changes.h"
#include "vm-launcher/shadows/store.h"

static struct result discard(struct arguments *arguments, struct error *err)
{
    const char *folder;

    TEXTS_FOREACH (id, arguments->words) {
        TRY(kept_changes_find(id, &arguments->arena, &folder, err));
        if (folder)
            TRY(shadow_store_discard(folder, id, err));
    }
    return RESULT_OK;
}

int command_discard(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "discard ID...",
        .about =
            "Removes the changes that are kept of a run that has ended, with the commits that\n"
            "were not fetched. 'keyweir diff' lists such runs.",
        .example = "keyweir discard web",
        .words_min = 1,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(discard(&arguments, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
