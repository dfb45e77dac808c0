#include <stdio.h>
#include <termios.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/command.h"
#include "control/socket.h"
#include "vault/lease.h"

static struct result read_value(struct buffer *value, struct error *err)
{
    struct termios saved;

    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return result_failed(fd_read_all(STDIN_FILENO, "standard input", 2 * (size_t)SECRET_LEN_MAX,
                                         value, err))
                   ? error_usage(err, "%s", err->text)
                   : RESULT_OK;

    struct termios quiet = saved;
    char *room = buffer_reserve(value, SECRET_LEN_MAX);

    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    fputs("The new value: ", stderr);

    ssize_t len = room ? read(STDIN_FILENO, room, SECRET_LEN_MAX) : -1;

    tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    value->len = len > 0 ? (size_t)len : 0;
    return len < 0 ? error_errno(err, "cannot read the value") : RESULT_OK;
}

static void print_secrets(const json_t *secrets)
{
    const json_t *secret;
    size_t index;

    printf("%-28s %-16s %s\n", "NAME", "STATE", "HOSTS");
    json_array_foreach (secrets, index, secret) {
        CLEANUP(buffer_free) struct buffer state = {0};
        CLEANUP(buffer_free) struct buffer hosts = {0};
        const json_t *names = json_object_get(secret, "hosts");
        const json_t *expiry = json_object_get(secret, "expires_in");

        buffer_add(&state, span_of(json_string_value(json_object_get(secret, "state"))));
        if (expiry)
            buffer_printf(&state, " for %lld s", (long long)json_integer_value(expiry));
        for (size_t i = 0; i < json_array_size(names); i++) {
            buffer_add(&hosts, i ? SPAN(", ") : SPAN(""));
            text_as_ascii(&hosts, span_of(json_string_value(json_array_get(names, i))));
        }
        printf("%-28s %-16s %s\n", json_string_value(json_object_get(secret, "name")),
               buffer_text(&state), buffer_text(&hosts));
    }
}

static struct result list(const char *id, bool as_json, struct error *err)
{
    json_auto_t *status = NULL;

    TRY(control_socket_ask(id, json_pack("{s:s}", "command", "status"), &status, err));
    if (as_json) {
        json_dumpf(json_object_get(status, "secrets"), stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_secrets(json_object_get(status, "secrets"));
    }
    return RESULT_OK;
}

static struct result change(const char *action, const char *id, const char *name, struct error *err)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};
    json_auto_t *answer = NULL;

    if (strcmp(action, "set") == 0)
        TRY(read_value(&value, err));
    base64_encode(&encoded, buffer_span(&value));
    return control_socket_ask(id,
                              json_pack("{s:s, s:s, s:s}", "command", action, "name", name, "value",
                                        buffer_text(&encoded)),
                              &answer, err);
}

int command_secret(int argc, char **argv)
{
    static const char *const changes[] = {"set", "revoke", "renew", NULL};
    bool as_json = false;
    const struct option_spec options[] = {{"json", 0, NULL, "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        "secret ls ID | secret set|revoke|renew ID NAME",
        "Lists or changes a running sandbox's secrets. 'set' reads a new value from standard\n"
        "input, 'revoke' makes the placeholder useless, and 'renew' starts its ttl again. A "
        "change\n"
        "holds from the next request, also on open connections.",
        options,
        COUNT_OF(options),
        .words_min = 2,
        .words_max = SIZE_MAX};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;
    struct result done = options_parse(&usage, argc, argv, &arguments, &err);
    const char **words = arguments.words;

    if (result_failed(done))
        return error_report(&err);
    if (arguments.word_count == 2 && strcmp(words[0], "ls") == 0)
        done = list(words[1], as_json, &err);
    else if (arguments.word_count == 3 && texts_contain(changes, span_of(words[0])))
        done = change(words[0], words[1], words[2], &err);
    else /* a word too many may be the value, so none is repeated */
        done = error_usage(&err, "Usage: keyweir %s\n'set' reads the value from standard input",
                           usage.synopsis);
    return result_failed(done) ? error_report(&err) : EXIT_SUCCESS;
}
