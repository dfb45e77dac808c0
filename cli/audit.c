#include <stdint.h>
#include <stdlib.h>

#include "audit/reader.h"
#include "base/cleanup.h"
#include "cli/command.h"
#include "cli/options.h"

int command_audit(int argc, char **argv)
{
    struct show_options show = {0};
    const struct option_spec options[] = {
        {"all", 0, NULL, "every run, not only the latest", .flag = &show.all},
        {"json", 0, NULL, "the records as JSON Lines", .flag = &show.json},
    };
    const struct usage usage = {"audit show [LOG...]",
                                "Shows what a sandbox did. LOG is a file, a folder or a run's ID; "
                                "by default, the latest run.",
                                options,
                                COUNT_OF(options),
                                .words_min = 1,
                                .words_max = SIZE_MAX};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    if (strcmp(arguments.words[0], "show") != 0) {
        notice("this version has no 'audit %s'; it has 'audit show'", arguments.words[0]);
        return EXIT_USAGE;
    }
    return result_failed(audit_show(arguments.words + 1, &show, &err)) ? error_report(&err)
                                                                       : EXIT_SUCCESS;
}
