/* `keyweir login`: lists, confirms or forgets agents' logins. */
#include <jansson.h>
#include <signal.h>
#include <stdio.h>

#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "console/confirm.h"
#include "policy/files/logins.h"
#include "vault/logins/store.h"

#define ROW_FORMAT "%-10s %-36s %s\n"

static struct result list(bool as_json, struct arena *arena, struct error *err)
{
    json_auto_t *rows = json_array();
    const char **names = NULL;

    TRY(login_names(arena, &names, err));
    if (!as_json)
        printf(ROW_FORMAT, "NAME", "ACCOUNT", "ORGANIZATION");
    TEXTS_FOREACH (name, names) {
        struct login_tokens stored;

        TRY(login_load(name, arena, &stored, err));

        const char *organization = stored.details[DETAIL_ORGANIZATION];

        if (!stored.values[TOKEN_ACCESS])
            continue;
        if (!as_json)
            printf(ROW_FORMAT, name, login_account(&stored), organization ? organization : "-");
        if (json_array_append_new(rows, json_pack("{ss ss? ss?}", "name", name, "account",
                                                  stored.details[DETAIL_ACCOUNT], "organization",
                                                  organization)) < 0)
            return error_no_memory(err);
    }
    if (as_json) {
        json_dumpf(rows, stdout, 0);
        putchar('\n');
    }
    return RESULT_OK;
}

static struct result forget(const char *name, struct arena *arena, struct error *err)
{
    CLEANUP(buffer_free) struct buffer known = {0};
    const char **names = NULL;

    TRY(login_names(arena, &names, err));
    if (texts_contain(names, span_of(name)))
        return login_forget(name, err);
    TEXTS_FOREACH (other, names)
        buffer_printf(&known, " %s", other);
    return error_usage(err, "there is no such login; choose from:%s", buffer_text(&known));
}

static void on_interrupt(int number)
{
    static const char text[] = "\nkeyweir: not confirmed, so nothing was stored\n";

    if (write(STDERR_FILENO, text, sizeof text - 1) < 0)
        _exit(EXIT_SIGNAL_BASE + number);
    raise(number);
}

static struct result check_with_user(const struct control_login *login, struct error *err)
{
    if (!confirm_is_possible())
        return error_usage(err,
                           "there is no terminal to ask on whether to %s; if that is your account, "
                           "name it with --account",
                           login->question);

    struct sigaction before;

    sigaction(SIGINT,
              &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND},
              &before);

    bool is_confirmed = confirm_by_code(login->question);

    sigaction(SIGINT, &before, NULL);
    return is_confirmed ? RESULT_OK : error_usage(err, "not confirmed, so nothing was stored");
}

static struct result confirm(const char *id, const char *account, struct arena *arena,
                             struct error *err)
{
    union control_reply reply;

    TRY(sandbox_ask(id, &(struct control_request){.kind = CONTROL_NEW_LOGINS}, arena, &reply, err));
    if (reply.logins.count == 0)
        return error_usage(err, "'%s' has no new login; log in from within its agent first", id);
    for (size_t i = 0; i < reply.logins.count; i++) {
        struct control_request request = {.kind = CONTROL_CONFIRM_LOGIN,
                                          .login = reply.logins.items[i]};

        if (account)
            request.login.account = account;
        else
            TRY(check_with_user(&request.login, err));
        TRY(sandbox_ask(id, &request, arena, NULL, err));
        if (!account)
            notice("the login is stored; 'keyweir login rm %s' forgets it", request.login.name);
    }
    return RESULT_OK;
}

static struct result run_action(struct arguments *arguments, bool as_json, const char *account,
                                const struct usage *usage, struct error *err)
{
    const char **words = arguments->words;

    if (arguments->word_count == 1 && strcmp(words[0], "ls") == 0)
        return list(as_json, &arguments->arena, err);
    if (arguments->word_count == 2 && strcmp(words[0], "confirm") == 0)
        return confirm(words[1], account, &arguments->arena, err);
    if (arguments->word_count == 2 && strcmp(words[0], "rm") == 0)
        return forget(words[1], &arguments->arena, err);

    const char **names = NULL;

    TRY(login_names(&arguments->arena, &names, err));
    if (texts_contain(names, span_of(words[0])))
        return error_usage(err,
                           "to log in, run 'keyweir agent %s' and log in from within the agent; "
                           "when it ends, keyweir asks whether to keep the login",
                           words[0]);
    return error_usage(err, "Usage: keyweir %s", usage->synopsis);
}

int command_login(int argc, char **argv)
{
    bool as_json = false;
    const char *account = NULL;
    const struct option_spec options[] = {
        {.name = "account",
         .value = "EMAIL",
         .help = "confirm without asking, but only a login of this account",
         .text = &account},
        {.name = "json", .help = "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "login ls | login confirm ID | login rm NAME",
        .about =
            "Lists the agents' logins that this host keeps. An agent logs in by itself, inside\n"
            "its sandbox; 'confirm' then keeps that login for all your sandboxes. 'rm' forgets\n"
            "a login, also in running sandboxes.",
        .example = "keyweir login confirm agent-4f2a",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = 2,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, as_json, account, &usage, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
