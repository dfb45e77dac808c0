/* `keyweir ls`: lists the running sandboxes. */
#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/listing.h"
#include "cli/common/sandbox_call.h"
#include "control/json.h"

/* As Docker shows them, but with no space, so that each column stays one word. */
static json_t *ports_as_text(const struct control_status *status)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    for (size_t i = 0; i < status->port_count; i++) {
        buffer_printf(&text, "%s", i ? "," : "");
        text_as_host(&text, status->ports[i].address ? status->ports[i].address : "");
        buffer_printf(&text, ":%u->%u", status->ports[i].host_port, status->ports[i].guest_port);
    }
    return json_string(buffer_text(&text));
}

static json_t *row_of(const struct control_status *status, bool as_json)
{
    json_t *row = control_status_as_json(status);

    if (!as_json)
        json_object_set_new(row, "ports", ports_as_text(status));
    return row;
}

int command_ls(int argc, char **argv)
{
    static const struct option_advice advice[] = {
        {.options = "-a --all", .text = "'keyweir audit ls' also lists the runs that have ended"},
        {0}};
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "answer with a JSON list", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "ls [--json]",
        .about = "Lists your running sandboxes.",
        .example = "keyweir ls --json",
        .options = options,
        .option_count = COUNT_OF(options),
        .advice = advice,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    json_auto_t *list = json_array();
    const char **ids = NULL;
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(control_list(NULL, &arguments.arena, &ids, &err)))
        return error_report(&err);
    TEXTS_FOREACH (id, ids) {
        pid_t suspended = control_find_suspended((struct control_address){.id = id});
        union control_reply reply;

        /* A sandbox of our version that gives no answer has ended since it was listed. */
        if (suspended)
            json_array_append_new(list, json_pack("{s:s, s:s, s:i}", "id", id, "state", "suspended",
                                                  "pid", suspended));
        else if (!result_failed(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS},
                                            &arguments.arena, &reply, &err)))
            json_array_append_new(list, row_of(&reply.status, as_json));
        else if (err.code == ERROR_UNSUPPORTED_VERSION)
            notice("cannot list '%s': %s", id, err.text);
    }
    print_listing(list,
                  (struct column[]){{.heading = "ID", .key = "id"},
                                    {.heading = "SANDBOX", .key = "sandbox"},
                                    {.heading = "LINK", .key = "link"},
                                    {.heading = "IMAGE", .key = "image"},
                                    {.heading = "PORTS", .key = "ports"},
                                    {.heading = "STARTED", .key = "started"},
                                    {.heading = "FILE", .key = "file"},
                                    {.heading = "STATE", .key = "state"},
                                    {0}},
                  as_json);
    return EXIT_SUCCESS;
}
