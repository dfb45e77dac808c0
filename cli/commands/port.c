/* `keyweir port`: lists or changes the forwarded ports of a running sandbox. */
#include <stdio.h>

#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "control/json.h"

static void print_host_side(const struct control_port *port)
{
    CLEANUP(buffer_free) struct buffer host = {0};

    text_as_host(&host, port->address);
    printf("%s:%u\n", buffer_text(&host), port->host_port);
}

/* As `docker port ID GUEST_PORT`. */
static struct result look_up(const struct control_status *status, const char *guest_port,
                             struct error *err)
{
    struct span digits = span_of(guest_port);
    bool was_found = false;
    uint64_t number;

    digits.len -= span_ends_with(digits, SPAN("/tcp")) ? strlen("/tcp") : 0;
    if (!span_to_number(digits, UINT16_MAX, &number))
        return error_usage(err,
                           "'%s' is not a port's number; to forward it: keyweir port add %s %s",
                           guest_port, status->id, guest_port);
    for (size_t i = 0; i < status->port_count; i++)
        if (status->ports[i].guest_port == number) {
            print_host_side(&status->ports[i]);
            was_found = true;
        }
    return was_found ? RESULT_OK
                     : error_with_code(err, ERROR_NOT_FOUND,
                                       "the port %s is not forwarded; to forward it: keyweir port "
                                       "add %s %s",
                                       guest_port, status->id, guest_port);
}

/* `guest_port` may be NULL. */
static struct result list(const char *id, const char *guest_port, bool as_json, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    union control_reply reply;

    TRY(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS}, &arena, &reply, err));
    if (!reply.status.ports)
        return error_with_code(err, ERROR_UNSUPPORTED_VERSION,
                               "this sandbox's keyweir is too old to list its ports; stop the "
                               "sandbox, and start it again with the newer keyweir");
    if (guest_port)
        return look_up(&reply.status, guest_port, err);
    if (as_json) {
        json_auto_t *status = control_status_as_json(&reply.status);

        if (!status)
            return error_no_memory(err);
        json_dumpf(json_object_get(status, "ports"), stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return RESULT_OK;
    }
    for (size_t i = 0; i < reply.status.port_count; i++) {
        printf("%u/tcp -> ", reply.status.ports[i].guest_port);
        print_host_side(&reply.status.ports[i]);
    }
    return RESULT_OK;
}

static void tell_forwarded(const char *id, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer ports = {0};
    union control_reply reply;
    struct error ignored;

    if (result_failed(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS}, arena,
                                  &reply, &ignored)))
        return;
    for (size_t i = 0; i < reply.status.port_count; i++) {
        const struct control_port *port = &reply.status.ports[i];

        buffer_add(&ports, i ? SPAN(", ") : SPAN(""));
        text_as_host(&ports, port->address);
        buffer_printf(&ports, ":%u to its port %u", port->host_port, port->guest_port);
    }
    notice("until '%s' ends, keyweir forwards %s", reply.status.id, buffer_text(&ports));
}

static struct result run_action(struct arguments *arguments, bool as_json,
                                const struct usage *usage, struct error *err)
{
    const char **words = arguments->words;
    bool adds = strcmp(words[0], "add") == 0;
    bool changes = adds || strcmp(words[0], "rm") == 0;

    if (changes && arguments->word_count >= 3 && !as_json) {
        struct control_request request = {.kind = adds ? CONTROL_ADD_PORTS : CONTROL_REMOVE_PORTS,
                                          .ports.entries = words + 2};

        TRY(sandbox_ask(words[1], &request, &arguments->arena, NULL, err));
        if (adds)
            tell_forwarded(words[1], &arguments->arena);
        return RESULT_OK;
    }
    if (strcmp(words[0], "ls") == 0 && arguments->word_count == 2)
        return list(words[1], NULL, as_json, err);
    if (!changes && arguments->word_count <= (as_json ? 1U : 2U))
        return list(words[0], words[1], as_json, err);
    return error_usage(err, "Usage: keyweir %s", usage->synopsis);
}

int command_port(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "port [ls] ID [GUEST_PORT] | port add|rm ID [ADDRESS:]HOST_PORT:GUEST_PORT...",
        .about = "Lists, adds or removes the forwarded ports of a running sandbox. A port listens\n"
                 "on 127.0.0.1, unless it starts with another address. One number stands for both\n"
                 "ports. 'rm' needs only the host's port, and cuts its open connections.",
        .example = "keyweir port add coder 3000\nkeyweir port coder\nkeyweir port rm coder 3000",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, as_json, &usage, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
