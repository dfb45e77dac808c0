/* `keyweir fetch`: brings the commits made in a private volume into the host's repository. */
#include "base/cleanup.h"
#include "cli/commands/command.h"
#include "cli/common/kept_changes.h"

int command_fetch(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "fetch ID",
        .about =
            "Brings the branches that a guest has made or moved in a private volume into the\n"
            "host's repository, as keyweir/ID/BRANCH. Your branches and files stay as they are.",
        .example = "keyweir fetch web",
        .words_min = 1,
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    return kept_changes_act("fetch", &arguments, "nothing to fetch\n");
}
