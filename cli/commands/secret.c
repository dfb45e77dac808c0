/* `keyweir secret`: lists or changes the secrets of a running sandbox. */
#include <stdio.h>
#include <termios.h>

#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "control/json.h"
#include "vault/lease.h"

#define ROW_FORMAT "%-28s %-16s %s\n"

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

static void print_secret(const struct control_secret *secret)
{
    CLEANUP(buffer_free) struct buffer state = {0};
    CLEANUP(buffer_free) struct buffer hosts = {0};

    buffer_add(&state, span_of(control_secret_state_word(secret->state)));
    if (secret->expires_in_s)
        buffer_printf(&state, " for %llu s", (unsigned long long)secret->expires_in_s);
    TEXTS_FOREACH (host, secret->hosts) {
        buffer_add(&hosts, hosts.len ? SPAN(", ") : SPAN(""));
        text_as_ascii(&hosts, span_of(host));
    }
    printf(ROW_FORMAT, secret->name, buffer_text(&state), buffer_text(&hosts));
}

static struct result list(const char *id, bool as_json, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    union control_reply reply;

    TRY(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS}, &arena, &reply, err));
    if (as_json) {
        json_auto_t *secrets = control_secrets_as_json(&reply.status);

        if (!secrets)
            return error_no_memory(err);
        json_dumpf(secrets, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return RESULT_OK;
    }
    printf(ROW_FORMAT, "NAME", "STATE", "HOSTS");
    for (size_t i = 0; i < reply.status.secret_count; i++)
        print_secret(&reply.status.secrets[i]);
    return RESULT_OK;
}

static struct result change(enum control_request_kind kind, const char *id, const char *name,
                            struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer value = {0};

    if (kind == CONTROL_SET_SECRET)
        TRY(read_value(&value, err));

    struct control_request request = {.kind = kind,
                                      .secret = {.name = name, .value = buffer_span(&value)}};

    return sandbox_ask(id, &request, &arena, NULL, err);
}

static struct result run_action(const struct arguments *arguments, bool as_json,
                                const struct usage *usage, struct error *err)
{
    static const struct {
        const char *word;
        enum control_request_kind kind;
    } changes[] = {
        {.word = "set", .kind = CONTROL_SET_SECRET},
        {.word = "revoke", .kind = CONTROL_REVOKE_SECRET},
        {.word = "renew", .kind = CONTROL_RENEW_SECRET},
    };
    const char **words = arguments->words;

    if (arguments->word_count == 2 && strcmp(words[0], "ls") == 0)
        return list(words[1], as_json, err);
    for (size_t i = 0; arguments->word_count == 3 && i < COUNT_OF(changes); i++)
        if (strcmp(words[0], changes[i].word) == 0)
            return change(changes[i].kind, words[1], words[2], err);
    /* An extra word may be the secret's value, so the error repeats none. */
    return error_usage(err, "Usage: keyweir %s\n'set' reads the value from standard input",
                       usage->synopsis);
}

int command_secret(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "secret ls ID | secret set|revoke|renew ID NAME",
        .about =
            "Lists or changes a running sandbox's secrets. 'set' reads a new value from standard\n"
            "input, 'revoke' makes the placeholder useless, and 'renew' starts its ttl again. A "
            "change\n"
            "holds from the next request, also on open connections.",
        .example = "keyweir secret revoke web GITHUB_TOKEN\n"
                   "keyweir secret set web GITHUB_TOKEN < token.txt",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 2,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, as_json, &usage, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
