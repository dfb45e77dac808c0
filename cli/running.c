/* `ls`, `stop`, `reload` and `ready`: what is asked of running sandboxes. */
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/options.h"
#include "cli/command.h"
#include "cli/listing.h"
#include "cli/sandbox_call.h"
#include "control/json.h"
#include "supervisor/launch.h"

static int send_command(const struct usage *usage, enum control_request_kind kind, int argc,
                        char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    union control_reply reply;
    struct error err;

    if (result_failed(options_parse(usage, argc, argv, &arguments, &err)) ||
        result_failed(sandbox_ask(arguments.words[0], &(struct control_request){.kind = kind},
                                  &arguments.arena, &reply, &err)))
        return error_report(&err);
    if (kind == CONTROL_RELOAD && reply.reloaded.warning)
        notice("%s", reply.reloaded.warning);
    return EXIT_SUCCESS;
}

int command_stop(int argc, char **argv)
{
    static const struct usage usage = {
        "stop ID",
        "Sends a sandbox SIGTERM, kills it after five seconds, and returns once it has ended.\n"
        "A microVM first writes out its kept disk and volumes. Exits with 125 if data was lost.",
        .words_min = 1, .words_max = 1};

    return send_command(&usage, CONTROL_STOP, argc, argv);
}

int command_reload(int argc, char **argv)
{
    static const struct usage usage = {
        "reload ID",
        "Has a sandbox's Sandboxfile read again, and returns once it is in force. Connections "
        "that\n"
        "have lost their rule are cut. If the file is invalid, the old policy stays.",
        .words_min = 1, .words_max = 1};

    return send_command(&usage, CONTROL_RELOAD, argc, argv);
}

static bool is_ready_here(const char *id)
{
    CLEANUP(arena_free) struct arena arena = {0};
    union control_reply reply;
    struct error ignored;

    return !result_failed(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS}, &arena,
                                      &reply, &ignored)) &&
           span_is(span_of(reply.status.mode), "sidecar") && reply.status.attachment &&
           reply.status.attachment->namespace == sidecar_namespace();
}

bool sidecar_is_ready(void)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **ids = NULL;
    struct error ignored;

    TEXTS_FOREACH (id, result_failed(control_list(NULL, &arena, &ids, &ignored)) ? NULL : ids)
        if (is_ready_here(id))
            return true;
    return false;
}

int command_ready(int argc, char **argv)
{
    static const struct usage usage = {
        "ready",
        "Exits with 0 if a sidecar gates this network namespace, else with 1. For probes."};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    if (sidecar_is_ready())
        return EXIT_SUCCESS;
    notice("no sidecar is ready in this network namespace");
    return EXIT_FAILURE;
}

int command_ls(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, NULL, "answer with a JSON list", .flag = &as_json}};
    const struct usage usage = {"ls [--json]", "Lists your running sandboxes.", options,
                                COUNT_OF(options)};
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

        /* Any other that does not answer has ended since. */
        if (suspended)
            json_array_append_new(list, json_pack("{s:s, s:s, s:i}", "id", id, "state", "suspended",
                                                  "pid", suspended));
        else if (!result_failed(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS},
                                            &arguments.arena, &reply, &err)))
            json_array_append_new(list, control_status_as_json(&reply.status));
    }
    print_listing(list,
                  (struct column[]){{"ID", "id"},
                                    {"SANDBOX", "sandbox"},
                                    {"LINK", "link"},
                                    {"STARTED", "started"},
                                    {"FILE", "file"},
                                    {"STATE", "state"},
                                    {0}},
                  as_json);
    return EXIT_SUCCESS;
}
