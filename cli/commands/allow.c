/* `keyweir allow`: adds rules to a running sandbox. */
#include <stdio.h>

#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "supervisor/ended_run.h"

static struct result add_rules(struct arguments *arguments, bool saves, struct error *err)
{
    const char *id = arguments->words[0];
    const struct control_request request = {
        .kind = CONTROL_ALLOW, .allow = {.rules = arguments->words + 1, .saves = saves}};
    union control_reply reply;

    if (!control_is_running((struct control_address){.id = id}) && sandbox_has_log(id))
        return saves
                   ? ended_run_save_rules(id, request.allow.rules, arguments->config, err)
                   : error_with_code(err, ERROR_NOT_FOUND,
                                     "'%s' has ended; with --save, the rule is kept for later runs",
                                     id);
    TRY(sandbox_ask(id, &request, &arguments->arena, &reply, err));
    if (reply.allowed.has_failed_to_save)
        return error_usage(err, "%s", reply.allowed.message);
    if (reply.allowed.message)
        notice("%s", reply.allowed.message);
    else
        notice("allowed until '%s' ends; with --save, a rule is kept for later runs", id);
    return RESULT_OK;
}

static void print_line(const char *indent, const char *text)
{
    CLEANUP(buffer_free) struct buffer safe = {0};

    text_for_terminal(&safe, span_of(text));
    printf("%s%s\n", indent, buffer_text(&safe));
}

static struct result list_refusals(const char *id, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    union control_reply reply;

    TRY(sandbox_ask(id, &(struct control_request){.kind = CONTROL_LIST_REFUSALS}, &arena, &reply,
                    err));
    for (size_t i = 0; i < reply.refusals.count; i++) {
        print_line("", reply.refusals.items[i].text);
        if (reply.refusals.items[i].advice)
            print_line("  ", reply.refusals.items[i].advice);
    }
    if (reply.refusals.count == 0)
        notice("'%s' has no refusals to lift", id);
    return RESULT_OK;
}

static struct result run_action(struct arguments *arguments, bool saves, struct error *err)
{
    TRY(sandbox_id_complete(&arguments->words[0], &arguments->arena, err));
    if (arguments->word_count > 1)
        return add_rules(arguments, saves, err);
    return saves ? error_usage(
                       err, "name the rules to save; without --save, this lists what was refused")
                 : list_refusals(arguments->words[0], err);
}

int command_allow(int argc, char **argv)
{
    bool saves = false;
    const struct option_spec options[] = {
        {.name = "save", .help = "add them to its Sandboxfile too", .flag = &saves}};
    const struct usage usage = {
        .synopsis = "allow ID [RULE...] [--save]",
        .about =
            "Adds rules to a running sandbox, within the host's ceiling, and returns once they\n"
            "are in force. Without a rule, lists what the sandbox was refused, and the command\n"
            "that would allow each. --save also works once the sandbox has ended.",
        .example = "keyweir allow coder docs.python.org preset:npm --save\n"
                   "keyweir allow coder '{host: db.corp.example:5432, private: true}'",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, saves, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
