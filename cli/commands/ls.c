/* `keyweir ls`: lists the running sandboxes. */
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/listing.h"
#include "cli/common/sandbox_call.h"
#include "control/json.h"

int command_ls(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "answer with a JSON list", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "ls [--json]",
        .about = "Lists your running sandboxes.",
        .example = "keyweir ls --json",
        .options = options,
        .option_count = COUNT_OF(options),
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
            json_array_append_new(list, control_status_as_json(&reply.status));
        else if (err.code == ERROR_UNSUPPORTED_VERSION)
            notice("cannot list '%s': %s", id, err.text);
    }
    print_listing(list,
                  (struct column[]){{.heading = "ID", .key = "id"},
                                    {.heading = "SANDBOX", .key = "sandbox"},
                                    {.heading = "LINK", .key = "link"},
                                    {.heading = "STARTED", .key = "started"},
                                    {.heading = "FILE", .key = "file"},
                                    {.heading = "STATE", .key = "state"},
                                    {0}},
                  as_json);
    return EXIT_SUCCESS;
}
