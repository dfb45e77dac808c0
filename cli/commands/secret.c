/* `keyweir secret`: lists or changes the secrets of a running sandbox. */
#include <stdio.h>
#include <termios.h>

#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "control/json.h"
#include "policy/files/values.h"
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

/* `text` is NAME[@HOST]. */
static struct result add(const char *id, const char *text, bool reads_input, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    const char *name = arena_printf(&arena, "%.*s", (int)strcspn(text, "@"), text);
    struct span exported = reads_input ? SPAN("") : span_of(getenv(name));
    union control_reply reply;

    /* The user may have typed the key itself, so the error does not repeat the text. */
    if (!is_variable_name(name))
        return error_usage(err, "a secret is named as a variable is, such as OPENAI_API_KEY; its "
                                "value comes from that variable, or from standard input");
    if (!exported.len)
        TRY(read_value(&value, err));
    if (!exported.len && !value.len)
        return error_usage(err,
                           "the secret has no value; export its variable, or give the value on "
                           "standard input");

    struct control_request request = {
        .kind = CONTROL_ADD_SECRET,
        .secret = {.name = text, .value = exported.len ? exported : buffer_span(&value)}};

    TRY(sandbox_ask(id, &request, &arena, &reply, err));
    if (reply.added_secret.is_unmasked)
        notice("the command started without secrets and writes its output by itself, so %s cannot "
               "be masked there; start it with --secret for that",
               name);
    notice("added %s, from %s. %s placeholder; give it this line, as with 'export' in its shell:",
           name, exported.len ? "its variable" : "standard input",
           reply.added_secret.takes_exec
               ? "New 'keyweir exec' commands get it. A running program lacks the"
               : "A running program lacks the");
    printf("%s=%s\n", name, reply.added_secret.placeholder);
    return RESULT_OK;
}

static struct result run_action(const struct arguments *arguments, bool as_json, bool reads_input,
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
    if (arguments->word_count == 3 && strcmp(words[0], "add") == 0)
        return add(words[1], words[2], reads_input, err);
    for (size_t i = 0; arguments->word_count == 3 && i < COUNT_OF(changes); i++)
        if (strcmp(words[0], changes[i].word) == 0)
            return change(changes[i].kind, words[1], words[2], err);
    /* An extra word may be the secret's value, so the error repeats none. */
    return error_usage(err, "Usage: keyweir %s\n'add' and 'set' read the value from standard input",
                       usage->synopsis);
}

int command_secret(int argc, char **argv)
{
    bool as_json = false;
    bool reads_input = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "list in JSON", .flag = &as_json},
        {.name = "stdin",
         .help = "add the value on standard input, even if $NAME is set",
         .flag = &reads_input}};
    const struct usage usage = {
        .synopsis = "secret ls ID | secret add ID NAME[@HOST] | secret set|revoke|renew ID NAME",
        .about =
            "Lists or changes a running sandbox's secrets. 'add' takes the value from $NAME, or\n"
            "else from standard input, and prints the placeholder. 'set' reads a new value from\n"
            "standard input, 'revoke' makes the placeholder useless, and 'renew' starts its ttl\n"
            "again. A change holds from the next request, also on open connections.",
        .example = "keyweir secret add web OPENAI_API_KEY\n"
                   "keyweir secret revoke web GITHUB_TOKEN\n"
                   "keyweir secret set web GITHUB_TOKEN < token.txt",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 2,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, as_json, reads_input, &usage, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
