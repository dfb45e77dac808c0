#include "cli/audit_options.h"

enum {
    OWN_OPTIONS_MAX = 4
};

struct result audit_call_parse(struct audit_call *call, struct usage own, bool has_filters,
                               int argc, char **argv, struct error *err)
{
    struct log_query *query = &call->query;
    const struct option_spec shared[] = {
        {"all", 0, NULL, "every run, not only the latest", .flag = &query->all},
        {"since", 0, "TIME", "such as 14:32, 2026-03-01 or 10m (ago); local time",
         .text = &query->since},
        {"until", 0, "TIME", "to the end of that second, minute or day", .text = &query->until},
        {"at", 0, "TIME", "both of those", .text = &query->at},
        {"sandbox", 0, "NAME|ID", "this and the rest may be repeated", .list = &query->sandboxes},
        {"label", 0, "KEY=VALUE", "runs that have this label", .list = &query->labels},
        {"host", 0, "HOST", "a name, *.DOMAIN or an address", .list = &query->hosts},
        {"secret", 0, "NAME", "records that name this secret", .list = &query->secrets},
        {"verdict", 0, "VERDICT", "allow, deny or observe", .list = &query->verdicts},
        {"event", 0, "EVENT", "such as http, finding or exec", .list = &query->events},
    };
    struct option_spec options[OWN_OPTIONS_MAX + COUNT_OF(shared)];
    struct usage usage = {own.synopsis, own.about, options, .words_max = SIZE_MAX};

    for (size_t i = 0; i < own.option_count && i < OWN_OPTIONS_MAX; i++)
        options[usage.option_count++] = own.options[i];
    for (size_t i = 0; i < (has_filters ? COUNT_OF(shared) : 1); i++)
        options[usage.option_count++] = shared[i];
    TRY(options_parse(&usage, argc, argv, &call->arguments, err));
    query->names = call->arguments.words;
    return host_config_load(call->arguments.config, &call->config, err);
}

void audit_call_free(struct audit_call *call)
{
    host_config_free(&call->config);
    arguments_free(&call->arguments);
}
