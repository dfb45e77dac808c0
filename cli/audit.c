/* `audit` and `suggest`. */
#include <stdio.h>

#include "audit/advice/advice.h"
#include "audit/export/formats.h"
#include "audit/reading/show.h"
#include "audit/store.h"
#include "cli/audit_options.h"
#include "cli/command.h"
#include "cli/listing.h"
#include "netd/kernel/secret_mark.h"
#include "netd/upstream/outbound.h"
#include "supervisor/shipping.h"
#include "supervisor/trust.h"

#define ABOUT_LOG "LOG is a file, a folder or a run's ID; by default, the latest run."

static struct result show(struct audit_call *call, int argc, char **argv, int *status,
                          struct error *err)
{
    bool as_json = false;
    bool in_sum = false;
    const struct option_spec options[] = {
        {"json", 0, NULL, "in JSON", .flag = &as_json},
        {"summary", 0, NULL, "totals by finding, host, secret, model and command", .flag = &in_sum},
        {"follow", 'f', NULL, "go on until the run ends; with --all, into new runs",
         .flag = &call->query.follow},
    };
    const struct usage usage = {"audit show [LOG...]", "Shows what a sandbox did. " ABOUT_LOG,
                                options, COUNT_OF(options)};

    (void)status;
    TRY(audit_call_parse(call, usage, true, argc, argv, err));
    return (in_sum ? audit_show_overview : audit_show)(&call->query, as_json, err);
}

static struct result add_run(const struct entry *entry, void *runs, struct error *err)
{
    json_t *latest = json_array_get(runs, json_array_size(runs) - 1);

    if (entry_says(entry, "event", "start"))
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
    if (entry_says(entry, "event", "finding"))
        json_integer_set(findings, json_integer_value(findings) + entry_count(entry));
    else
        json_object_update_new(latest, json_pack("{s:s*, s:O*}", "ended", entry_text(entry, "time"),
                                                 "exit", json_object_get(entry->record, "exit")));
    return RESULT_OK;
}

static struct result list(struct audit_call *call, int argc, char **argv, int *status,
                          struct error *err)
{
    bool as_json = false;
    const struct option_spec options[] = {{"json", 0, NULL, "in JSON", .flag = &as_json}};
    const struct usage usage = {"audit ls [LOG...]", "Lists the runs that have a log.", options,
                                COUNT_OF(options)};
    json_auto_t *runs = json_array();

    (void)status;
    TRY(audit_call_parse(call, usage, false, argc, argv, err));
    call->query.all = true;
    call->query.events = (const char *[]){"start", "finding", "stop", NULL};
    TRY(logs_read(&call->query, add_run, runs, err));
    call->query.events = NULL;
    print_listing(runs,
                  (struct column[]){{"ID", "id"},
                                    {"SANDBOX", "sandbox"},
                                    {"STARTED", "started"},
                                    {"ENDED", "ended"},
                                    {"EXIT", "exit"},
                                    {"FINDINGS", "findings"},
                                    {0}},
                  as_json);
    return RESULT_OK;
}

static struct result print(const struct buffer *text, struct error *err)
{
    if (text->failed)
        return error_no_memory(err);
    return !text->len || fwrite(text->data, text->len, 1, stdout) == 1
               ? RESULT_OK
               : error_errno(err, "cannot write to standard output");
}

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
    return print(&lines, err);
}

static struct result export(struct audit_call *call, int argc, char **argv, int *status,
                            struct error *err)
{
    const char *format = NULL;
    const struct option_spec options[] = {
        {"format", 0, "ocsf|csv", "OCSF 1.8.0 in JSON Lines, or CSV", .text = &format}};
    const struct usage usage = {"audit export --format ocsf|csv [LOG...]",
                                "Prints a record on each line. " ABOUT_LOG, options,
                                COUNT_OF(options)};
    bool has_heading = false;

    (void)status;
    TRY(audit_call_parse(call, usage, true, argc, argv, err));
    if (span_is_nocase(span_of(format), "ocsf"))
        return logs_read(&call->query, print_ocsf, NULL, err);
    if (!span_is_nocase(span_of(format), "csv"))
        return error_usage(err, "give --format ocsf or --format csv");
    TRY(logs_read(&call->query, print_csv, &has_heading, err));
    return print_csv(NULL, &has_heading, err);
}

static struct result replay(struct audit_call *call, int argc, char **argv, int *status,
                            struct error *err)
{
    struct sandbox_request request = {0};
    bool as_json = false;
    const struct option_spec options[] = {
        {"file", 'f', "FILE", "the Sandboxfile", .text = &request.file},
        {"name", 0, "NAME", "its sandbox, if it has several", .text = &request.name},
        {"json", 0, NULL, "each difference as a line of JSON", .flag = &as_json},
    };
    const struct usage usage = {
        "audit replay -f FILE [LOG...]",
        "Shows what a Sandboxfile's rules would have decided differently.\n" ABOUT_LOG, options,
        COUNT_OF(options)};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    CLEANUP(buffer_free) struct buffer text = {0};

    (void)status;
    TRY(audit_call_parse(call, usage, true, argc, argv, err));
    TRY(sandbox_load(&request, &call->config, &sandbox, err));
    TRY(audit_replay(&call->query, &sandbox, &call->config, as_json, &text, err));
    return print(&text, err);
}

static struct result ship(struct audit_call *call, int argc, char **argv, int *status,
                          struct error *err)
{
    static const struct usage usage = {"audit ship [LOG...]",
                                       "Sends each sink what it lacks. " ABOUT_LOG};
    struct shipping shipping = {0};
    struct log_sources sources;
    AUTO_CLOSE int roots = -1;

    TRY(audit_call_parse(call, usage, false, argc, argv, err));
    if (!call->config.audit.sinks)
        return error_usage(err, "the host configuration has no audit.sinks");
    TRY(logs_find(call->query.names, call->query.all, &call->arguments.arena, &sources, err));
    if (sidecar_is_ready() && !outbound_start_marking(secret_mark_choose()))
        return error_set(err, "only the sidecar's own container can reach the sinks from here");
    TRY(trust_load_roots(call->config.ca_file, &roots, err));

    struct result started = shipping_start(
        &shipping, &call->config, roots, logs_files(&sources, &call->arguments.arena), false, err);

    *status = shipping_finish(&shipping, -1) ? EXIT_SUCCESS : EXIT_KEYWEIR_FAILED;
    return started;
}

static struct result suggest(struct audit_call *call, int argc, char **argv, int *status,
                             struct error *err)
{
    static const struct usage usage = {
        "suggest [LOG...]",
        "Prints a Sandboxfile that allows what got through, but for what caused findings.\n"
        "Run with 'mode: observe' first. " ABOUT_LOG};
    CLEANUP(buffer_free) struct buffer text = {0};

    (void)status;
    TRY(audit_call_parse(call, usage, true, argc, argv, err));
    TRY(audit_suggest(&call->query, &call->config, &text, err));
    return print(&text, err);
}

static int run(audit_command *command, int argc, char **argv)
{
    CLEANUP(audit_call_free) struct audit_call call = {0};
    int status = EXIT_SUCCESS;
    struct error err;

    return result_failed(command(&call, argc, argv, &status, &err)) ? error_report(&err) : status;
}

int command_suggest(int argc, char **argv)
{
    return run(suggest, argc, argv);
}

int command_audit(int argc, char **argv)
{
    static const struct {
        const char *name;
        audit_command *run;
        const char *summary;
    } commands[] = {
        {"ls", list, "list the runs that have a log"},
        {"show", show, "show, filter, sum up or follow records"},
        {"serve", audit_serve, "serve the timeline on loopback"},
        {"report", audit_report, "write the timeline as one file"},
        {"verify", audit_verify, "check that a log is whole and sealed"},
        {"key", audit_key, "print this host's public key"},
        {"export", export, "print records as OCSF or CSV"},
        {"ship", ship, "send the sinks what they lack"},
        {"replay", replay, "try a changed Sandboxfile on a log"},
    };
    bool wants_help = argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
    FILE *out = wants_help ? stdout : stderr;

    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return run(commands[i].run, argc - 1, argv + 1);
    fputs("Usage: keyweir audit COMMAND [LOG...]\n\n" ABOUT_LOG "\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
    return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
}
