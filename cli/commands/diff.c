/* `keyweir diff`: shows what a guest has changed in its shadows, or lists the runs that have any.
 */
#include "base/cleanup.h"
#include "cli/commands/command.h"
#include "cli/common/kept_changes.h"

int command_diff(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "print a list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "diff [ID] [--json]",
        .about = "Shows what a guest has changed in its private volumes and shadowed files, as a\n"
                 "unified diff. It works while the sandbox runs, and after. Without ID, it lists\n"
                 "the runs whose changes are kept.",
        .example = "keyweir diff web",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    if (arguments.word_count)
        return kept_changes_act(as_json ? "json" : "diff", &arguments, as_json ? "[]\n" : "");
    kept_changes_list(&arguments.arena, as_json);
    return EXIT_SUCCESS;
}
