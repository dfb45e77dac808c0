/* The options, the output and the exit status of the commands that read logs. */
#include "cli/audit/call.h"

#include <stdio.h>

enum {
    OWN_OPTIONS_MAX = 4
};

static const struct option_advice advice[] = {
    {.options = "--tenant",
     .text = "name one of the tenant's runs by its ID, or all by their folder, tenants/NAME/logs "
             "in the state folder"},
    {.options = "--id --run", .text = "give the run's ID as an argument"},
    {0},
};

struct result audit_call_parse(struct audit_call *call, struct usage own,
                               enum audit_filters filters, int argc, char **argv, struct error *err)
{
    struct log_query *query = &call->query;
    const struct option_spec shared[] = {
        {.name = "all", .help = "every run, not only the latest", .flag = &query->all},
        {.name = "since",
         .value = "TIME",
         .help = "such as 14:32, 2026-03-01 or 10m (ago); local time",
         .text = &query->since},
        {.name = "until",
         .value = "TIME",
         .help = "to the end of that second, minute or day",
         .text = &query->until},
        {.name = "at", .value = "TIME", .help = "both of those", .text = &query->at},
        {.name = "sandbox",
         .value = "NAME|ID",
         .help = "this and the rest may be repeated",
         .list = &query->sandboxes},
        {.name = "label",
         .value = "KEY=VALUE",
         .help = "runs that have this label",
         .list = &query->labels},
        {.name = "host",
         .value = "HOST",
         .help = "a name, *.DOMAIN or an address",
         .list = &query->hosts},
        {.name = "secret",
         .value = "NAME",
         .help = "records that name this secret",
         .list = &query->secrets},
        {.name = "verdict",
         .value = "VERDICT",
         .help = "allow, deny or observe",
         .list = &query->verdicts},
        {.name = "event",
         .value = "EVENT",
         .help = "such as http, finding or exec",
         .list = &query->events},
    };
    struct option_spec options[OWN_OPTIONS_MAX + COUNT_OF(shared)];
    struct usage usage = {
        .synopsis = own.synopsis,
        .about = own.about,
        .example = own.example,
        .advice = advice,
        .options = options,
        .words_max = SIZE_MAX,
    };

    for (size_t i = 0; i < own.option_count && i < OWN_OPTIONS_MAX; i++)
        options[usage.option_count++] = own.options[i];
    /* --all, the first row, chooses logs and is no filter. */
    for (size_t i = 0; i < (filters == AUDIT_WITH_FILTERS ? COUNT_OF(shared) : 1); i++)
        options[usage.option_count++] = shared[i];
    TRY(options_parse(&usage, argc, argv, &call->arguments, err));
    query->names = call->arguments.words;
    return host_config_load(call->arguments.config, &call->config, err);
}

static void audit_call_free(struct audit_call *call)
{
    host_config_free(&call->config);
    arguments_free(&call->arguments);
}

int audit_call_run(audit_command *command, int argc, char **argv)
{
    CLEANUP(audit_call_free) struct audit_call call = {0};
    int status = EXIT_SUCCESS;
    struct error err;

    return result_failed(command(&call, argc, argv, &status, &err)) ? error_report(&err) : status;
}

struct result audit_print(const struct buffer *text, struct error *err)
{
    if (text->failed)
        return error_no_memory(err);
    return !text->len || fwrite(text->data, text->len, 1, stdout) == 1
               ? RESULT_OK
               : error_errno(err, "cannot write to standard output");
}
