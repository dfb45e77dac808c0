/* `keyweir apparmor`: prints the AppArmor profile for this copy of keyweir. */
#include <stdio.h>

#include "base/options.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/commands/command.h"

extern const struct span apparmor_profile;

int command_apparmor(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "apparmor",
        .about =
            "Prints the AppArmor profile that lets this copy of keyweir make user namespaces,\n"
            "as Ubuntu requires. It belongs in /etc/apparmor.d/keyweir.",
        .example = "keyweir apparmor | sudo tee /etc/apparmor.d/keyweir",
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(buffer_free) struct buffer profile = {0};
    struct path program;
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(path_beside_program("keyweir", &program, &err)))
        return error_report(&err);
    if (strpbrk(program.text, "\"\\*?[]{}^@\n")) {
        notice("AppArmor would read a character of %s as a pattern; move keyweir elsewhere",
               program.text);
        return EXIT_KEYWEIR_FAILED;
    }
    replace_all(&profile, apparmor_profile, SPAN("/usr/libexec/keyweir/keyweir"),
                span_of(program.text));
    fputs(buffer_text(&profile), stdout);
    return EXIT_SUCCESS;
}
