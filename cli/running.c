/* `ls`, `stop`, `reload` and `ready`: what is asked of running sandboxes. */
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/options.h"
#include "cli/command.h"
#include "cli/listing.h"
#include "control/socket.h"
#include "supervisor/launch.h"

static int send_command(const struct usage *usage, int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    json_auto_t *answer = NULL;
    struct error err;

    if (result_failed(options_parse(usage, argc, argv, &arguments, &err)) ||
        result_failed(control_socket_ask(arguments.words[0], json_pack("{s:s}", "command", argv[0]),
                                         &answer, &err)))
        return error_report(&err);
    if (json_is_string(json_object_get(answer, "notice")))
        notice("%s", json_string_value(json_object_get(answer, "notice")));
    return EXIT_SUCCESS;
}

int command_stop(int argc, char **argv)
{
    static const struct usage usage = {
        "stop ID",
        "Sends a sandbox SIGTERM, kills it after five seconds, and returns once it has ended.\n"
        "A microVM first writes out its kept disk and volumes. Exits with 125 if data was lost.",
        .words_min = 1, .words_max = 1};

    return send_command(&usage, argc, argv);
}

int command_reload(int argc, char **argv)
{
    static const struct usage usage = {
        "reload ID",
        "Has a sandbox's Sandboxfile read again, and returns once it is in force. Connections "
        "that\n"
        "have lost their rule are cut. If the file is invalid, the old policy stays.",
        .words_min = 1, .words_max = 1};

    return send_command(&usage, argc, argv);
}

static bool is_ready_here(const char *id)
{
    json_auto_t *status = NULL;
    json_int_t namespace;
    struct error ignored;

    return !result_failed(control_socket_ask(id, json_pack("{s:s}", "command", "status"), &status,
                                             &ignored)) &&
           json_unpack(status, "{s:{s:I}}", "attachment", "namespace", &namespace) == 0 &&
           (uint64_t) namespace == sidecar_namespace();
}

bool sidecar_is_ready(void)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **ids = NULL;
    struct error ignored;

    TEXTS_FOREACH (id, result_failed(control_socket_list(&arena, &ids, &ignored)) ? NULL : ids)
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
        result_failed(control_socket_list(&arguments.arena, &ids, &err)))
        return error_report(&err);
    TEXTS_FOREACH (id, ids) {
        json_auto_t *status = NULL;
        pid_t suspended = control_suspended(id);

        /* Any other that does not answer has ended since. */
        if (suspended)
            json_array_append_new(list, json_pack("{s:s, s:s, s:i}", "id", id, "state", "suspended",
                                                  "pid", suspended));
        else if (!result_failed(control_socket_ask(id, json_pack("{s:s}", "command", "status"),
                                                   &status, &err)))
            json_array_append(list, status);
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
