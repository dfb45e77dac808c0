/* `keyweir audit ls`. */
#include "cli/audit/call.h"
#include "cli/common/listing.h"

static struct result add_run(const struct entry *entry, void *runs, struct error *err)
{
    json_t *latest = json_array_get(runs, json_array_size(runs) - 1);

    if (entry_has(entry, "event", "start"))
        return json_array_append_new(
                   runs,
                   json_pack("{s:s*, s:s*, s:s*, s:s*, s:O*, s:i}", "id", entry_text(entry, "run"),
                             "sandbox", entry_text(entry, "sandbox"), "started",
                             entry_text(entry, "time"), "tenant", entry_text(entry, "tenant"),
                             "labels", json_object_get(entry->record, "labels"), "findings", 0)) < 0
                   ? error_no_memory(err)
                   : RESULT_OK;

    json_t *findings = json_object_get(latest, "findings");

    if (!entry->start)
        return RESULT_OK;
    if (entry_has(entry, "event", "finding"))
        json_integer_set(findings, json_integer_value(findings) + entry_count(entry));
    else
        json_object_update_new(latest, json_pack("{s:s*, s:O*}", "ended", entry_text(entry, "time"),
                                                 "exit", json_object_get(entry->record, "exit")));
    return RESULT_OK;
}

struct result audit_command_ls(struct audit_call *call, int argc, char **argv, int *status,
                               struct error *err)
{
    bool as_json = false;
    const struct option_spec options[] = {{.name = "json", .help = "in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "audit ls [LOG...]",
        .about = "Lists the runs that have a log.",
        .example = "keyweir audit ls --json",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    json_auto_t *runs = json_array();

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITHOUT_FILTERS, argc, argv, err));
    call->query.all = true;
    call->query.events = (const char *[]){"start", "finding", "stop", NULL};
    TRY(logs_read(&call->query, add_run, runs, err));
    call->query.events = NULL;
    print_listing(runs,
                  (struct column[]){{.heading = "ID", .key = "id"},
                                    {.heading = "SANDBOX", .key = "sandbox"},
                                    {.heading = "STARTED", .key = "started"},
                                    {.heading = "ENDED", .key = "ended"},
                                    {.heading = "EXIT", .key = "exit"},
                                    {.heading = "FINDINGS", .key = "findings"},
                                    {0}},
                  as_json);
    return RESULT_OK;
}
