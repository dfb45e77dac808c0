/* `keyweir audit export`. */
#include <stdio.h>

#include "audit/export/formats.h"
#include "cli/audit/call.h"

static struct result print_ocsf(const struct entry *entry, void *context, struct error *err)
{
    json_auto_t *event = ocsf_event(entry);
    AUTO_FREE char *text = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);

    (void)context;
    return text && puts(text) >= 0 ? RESULT_OK
                                   : error_errno(err, "cannot write to standard output");
}

static struct result print_csv(const struct entry *entry, void *has_heading, struct error *err)
{
    CLEANUP(buffer_free) struct buffer lines = {0};

    if (!*(bool *)has_heading)
        csv_add_heading(&lines);
    *(bool *)has_heading = true;
    if (entry)
        csv_add_row(&lines, entry);
    return audit_print(&lines, err);
}

struct result audit_command_export(struct audit_call *call, int argc, char **argv, int *status,
                                   struct error *err)
{
    const char *format = NULL;
    const struct option_spec options[] = {{.name = "format",
                                           .value = "ocsf|csv",
                                           .help = "OCSF 1.8.0 in JSON Lines, or CSV",
                                           .text = &format}};
    const struct usage usage = {
        .synopsis = "audit export --format ocsf|csv [LOG...]",
        .about = "Prints a record on each line. " ABOUT_LOG,
        .example = "keyweir audit export --format csv --all",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    bool has_heading = false;

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    if (span_is_nocase(span_of(format), "ocsf"))
        return logs_read(&call->query, print_ocsf, NULL, err);
    if (!span_is_nocase(span_of(format), "csv"))
        return error_usage(err, "give --format ocsf or --format csv");
    TRY(logs_read(&call->query, print_csv, &has_heading, err));
    return print_csv(NULL, &has_heading, err);
}
