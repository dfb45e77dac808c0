/* `keyweir check`: validates a Sandboxfile, and describes it. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/lockdown.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/covered_files.h"
#include "supervisor/agent/extras.h"
#include "vault/sources/source.h"

struct check {
    struct volume_survey survey;
    struct host_config config;
};

static void check_free(struct check *check)
{
    volume_survey_free(&check->survey);
    host_config_free(&check->config);
}

/* A key's file is checked only if it is a regular file. It may be missing here, as in CI, and
 * reading a pipe would use it up. */
static struct result check_key_files(const struct sandbox *sandbox, void *context,
                                     struct error *err)
{
    struct check *check = context;

    for (size_t i = 0; i < sandbox->secret_count; i++) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        const struct secret_spec *spec = &sandbox->secrets[i];
        struct stat status;
        struct span value;

        if (spec->from.source != SECRET_FROM_FILE || access(spec->from.location, R_OK) < 0 ||
            stat(spec->from.location, &status) < 0 || !S_ISREG(status.st_mode) ||
            status.st_size == 0)
            continue;
        volume_survey_prepare(&check->survey);
        TRY(lockdown_hide_memory(err));
        TRY(source_read_line(&spec->from, spec->name, &bytes, &value, err));
    }
    return RESULT_OK;
}

static void describe_extras(const struct sandbox *sandbox, const struct host_config *config,
                            struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer unapproved = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    struct agent_extras extras;
    struct error err;

    if (result_failed(agent_find_extras(sandbox, config, HOSTS_LEAVE_OUT, &arena, &extras,
                                        &unapproved, &err))) {
        buffer_printf(out, "  warning: %s\n", err.text);
        return;
    }
    TEXTS_FOREACH (rule, extras.rules)
        buffer_printf(out, "  as an agent, may also reach %s\n", rule);
    TEXTS_FOREACH (secret, extras.secrets)
        buffer_printf(out, "  as an agent, also sends the exported %s\n", secret);
    TEXTS_FOREACH (login, extras.logins)
        buffer_printf(out, "  as an agent, also has the login %s\n", login);
    for (struct span rest = buffer_span(&unapproved); rest.len;) {
        struct span line = span_trim(span_split(&rest, '\n'));

        buffer_printf(out, "  needs approval to %.*s\n", SPAN_FORMAT(line));
    }
}

static void describe_more(const struct sandbox *sandbox, void *context, struct buffer *out)
{
    struct check *check = context;

    if (sandbox->agent)
        describe_extras(sandbox, &check->config, out);
    volume_survey_describe(&check->survey, sandbox, out);
}

int command_check(int argc, char **argv)
{
    CLEANUP(check_free) struct check check = {.survey.user_namespace = -1};
    struct sandbox_request request = {
        .check = check_key_files, .describe = describe_more, .context = &check};
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request.file},
        {.name = "agent",
         .value = "AGENT",
         .help = "for the sandbox of 'keyweir agent AGENT', which needs no file",
         .text = &request.agent},
    };
    const struct usage usage = {
        .synopsis = "check [-f FILE] [NAME]",
        .about =
            "Validates a Sandboxfile, and prints what each sandbox may reach, which secret goes\n"
            "where, and which files in its volumes are covered. It needs no secret's value, but\n"
            "a key's file that is there must hold the key alone.",
        .example = "keyweir check -f Sandboxfile",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(buffer_free) struct buffer description = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    request.name = arguments.words[0];
    request.may_lack_file = request.prefers_file = request.agent;
    if (result_failed(host_config_load(arguments.config, &check.config, &err)) ||
        result_failed(sandboxfile_describe(&request, &check.config, &description, &err)))
        return error_report(&err);
    text_for_terminal(&safe, buffer_span(&description));
    fputs(buffer_text(&safe), stdout);
    return EXIT_SUCCESS;
}
