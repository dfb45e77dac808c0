/* `keyweir check`: validates a Sandboxfile, and describes it. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/lockdown.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/covered_files.h"
#include "vault/sources/source.h"

/* A key's file is checked only if it is a regular file. It may be missing here, as in CI, and
 * reading a pipe would use it up. */
static struct result check_key_files(const struct sandbox *sandbox, void *survey, struct error *err)
{
    for (size_t i = 0; i < sandbox->secret_count; i++) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        const struct secret_spec *spec = &sandbox->secrets[i];
        struct stat status;
        struct span value;

        if (spec->from.source != SECRET_FROM_FILE || access(spec->from.location, R_OK) < 0 ||
            stat(spec->from.location, &status) < 0 || !S_ISREG(status.st_mode) ||
            status.st_size == 0)
            continue;
        volume_survey_prepare(survey);
        TRY(lockdown_hide_memory(err));
        TRY(source_read_line(&spec->from, spec->name, &bytes, &value, err));
    }
    return RESULT_OK;
}

static void describe_covers(const struct sandbox *sandbox, void *survey, struct buffer *out)
{
    volume_survey_describe(survey, sandbox, out);
}

int command_check(int argc, char **argv)
{
    CLEANUP(volume_survey_free) struct volume_survey survey = {.user_namespace = -1};
    struct sandbox_request request = {
        .check = check_key_files, .describe = describe_covers, .context = &survey};
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request.file},
    };
    const struct usage usage = {
        .synopsis = "check [-f FILE] [NAME]",
        .about =
            "Validates a Sandboxfile, and prints what each sandbox may reach, which secret goes\n"
            "where, and which files in its volumes are covered. It needs no secret's value, but\n"
            "a key's file that is there must hold the key alone.",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(buffer_free) struct buffer description = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    request.name = arguments.words[0];
    if (result_failed(host_config_load(arguments.config, &config, &err)) ||
        result_failed(sandboxfile_describe(&request, &config, &description, &err)))
        return error_report(&err);
    text_for_terminal(&safe, buffer_span(&description));
    fputs(buffer_text(&safe), stdout);
    return EXIT_SUCCESS;
}
