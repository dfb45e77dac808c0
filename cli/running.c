/* `ls`, `stop` and `reload`: what is asked of running sandboxes. */
#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/options.h"
#include "netd/control_socket.h"

static int send_command(const struct usage *usage, int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    json_auto_t *answer = NULL;
    struct error err;

    if (result_failed(options_parse(usage, argc, argv, &arguments, &err)) ||
        result_failed(control_socket_ask(arguments.words[0], json_pack("{s:s}", "command", argv[0]),
                                         &answer, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}

int command_stop(int argc, char **argv)
{
    static const struct usage usage = {
        "stop ID",
        "Sends a sandbox SIGTERM, kills it after five seconds, and returns once it has ended.",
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

static const char *field(const json_t *status, const char *key)
{
    const char *text = json_string_value(json_object_get(status, key));

    return text ? text : "-";
}

static void print_table(const json_t *list)
{
    int id_width = (int)strlen("ID");
    int name_width = (int)strlen("SANDBOX");
    const json_t *status;
    size_t index;

    json_array_foreach (list, index, status) {
        if ((int)strlen(field(status, "id")) > id_width)
            id_width = (int)strlen(field(status, "id"));
        if ((int)strlen(field(status, "sandbox")) > name_width)
            name_width = (int)strlen(field(status, "sandbox"));
    }
    printf("%-*s  %-*s  %-4s  %-20s  %s\n", id_width, "ID", name_width, "SANDBOX", "LINK",
           "STARTED", "FILE");
    json_array_foreach (list, index, status) {
        CLEANUP(buffer_free) struct buffer file = {0};

        text_as_ascii(&file, span_of(field(status, "file")));
        printf("%-*s  %-*s  %-4s  %-20s  %s\n", id_width, field(status, "id"), name_width,
               field(status, "sandbox"), field(status, "link"), field(status, "started"),
               buffer_text(&file));
    }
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

        /* One that does not answer has ended since. */
        if (!result_failed(
                control_socket_ask(id, json_pack("{s:s}", "command", "status"), &status, &err)))
            json_array_append(list, status);
    }
    if (as_json) {
        json_dumpf(list, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_table(list);
    }
    return EXIT_SUCCESS;
}
