/* `keyweir apply`: copies a guest's changes from its shadows to the host. */
#include "base/cleanup.h"
#include "cli/commands/command.h"
#include "cli/common/kept_changes.h"

int command_apply(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "apply ID [PATH...]",
        .about =
            "Copies the changes that 'keyweir diff ID' shows to the host, or those at and below\n"
            "each PATH, which is the host's or the guest's. It skips hidden and redacted files,\n"
            "and what git would run. If one of the host's files has changed since, it changes\n"
            "nothing and exits with 1.",
        .example = "keyweir apply web src/",
        .words_min = 1,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    return kept_changes_act("apply", &arguments, "nothing to apply\n");
}
