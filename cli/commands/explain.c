/* `keyweir explain`: decides one host or URL as the gate would. */
#include <ctype.h>
#include <jansson.h>
#include <stdio.h>

#include "base/options.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "netd/upstream/own_addresses.h"
#include "policy/binding.h"
#include "policy/rule_syntax.h"
#include "policy/sandbox.h"
#include "supervisor/agent/extras.h"

struct question {
    const char *method;
    const char *resolves_to;
    bool json;
    struct destination destination;
    enum protocol scheme;
    struct span target; /* empty unless a request is asked about */
};

static struct result read_question(const char *text, struct question *question, struct arena *arena,
                                   struct error *err)
{
    char *method = arena_string(arena, span_of(question->method ? question->method : "GET"));

    TRY(destination_parse(span_of(text), &question->destination, &question->scheme,
                          &question->target, err));
    if (question->method && question->target.len == 0)
        question->target = SPAN("/");
    if (span_starts_with(question->target, SPAN("?")))
        question->target = arena_join(arena, SPAN("/"), question->target);
    for (char *c = method; c && *c; c++)
        *c = (char)toupper((uint8_t)*c);
    question->method = method;
    return RESULT_OK;
}

static struct result decide(const struct policy *policy, const struct question *question,
                            struct decision *decision, struct error *err)
{
    const struct destination *destination = &question->destination;
    CLEANUP(own_addresses_free) struct own_addresses own = {0};
    struct address address = destination->address;
    struct decision next = {.verdict = VERDICT_ALLOW};

    if (question->resolves_to &&
        (!destination->name[0] || !address_parse(span_of(question->resolves_to), &address)))
        return error_usage(err, "--resolves-to takes an address, for a target that has a name");
    TRY(own_addresses_update(&own, true, err));
    *decision = policy_decide_connection(policy, destination);
    if (!decision_passes(*decision))
        return RESULT_OK;
    if (question->resolves_to || !destination->name[0])
        next = policy_screen(policy, destination, address, own.list, own.count);
    if (decision->protocol != PROTOCOL_TCP && question->scheme != decision->protocol &&
        (question->scheme == PROTOCOL_TLS || question->scheme == PROTOCOL_HTTP))
        next =
            (struct decision){.rule = decision->rule, .reason = reason_of(REASON_OTHER_PROTOCOL)};
    if (decision_passes(next) && question->target.len &&
        (decision->inspect || decision->protocol == PROTOCOL_HTTP))
        next =
            policy_decide_request(policy, destination, span_of(question->method), question->target);
    if (next.verdict != VERDICT_ALLOW || next.rule) {
        decision->verdict = next.verdict;
        decision->rule = next.rule;
        decision->reason = next.reason;
    }
    return RESULT_OK;
}

static json_t *usable_secrets(const struct policy *policy, const struct question *question,
                              struct decision decision)
{
    json_t *names = json_array();

    for (const struct binding *binding = policy_bindings(policy); binding; binding = binding->next)
        if (decision_passes(decision) && decision.inspect &&
            binding_covers(binding, &question->destination) &&
            (question->target.len == 0 ||
             binding_covers_request(binding, span_of(question->method), question->target)))
            json_array_append_new(names, json_string(binding->name));
    return names;
}

/* A rule without the port would still deny any but 80 and 443. */
static void add_private_rule(struct buffer *out, const struct question *question)
{
    static const char *const schemes[] = {[PROTOCOL_NONE] = "",
                                          [PROTOCOL_TLS] = "https://",
                                          [PROTOCOL_HTTP] = "http://",
                                          [PROTOCOL_TCP] = "tcp://",
                                          [PROTOCOL_UDP] = "udp://"};
    const struct destination *destination = &question->destination;

    buffer_printf(out, "%s\"%s", destination->name[0] ? "{host: " : "", schemes[question->scheme]);
    text_as_host(out, destination_host(destination).text);
    buffer_printf(out, ":%u\"%s", destination->port,
                  destination->name[0] ? ", private: true}" : "");
}

static void print_words(const struct question *question, struct decision decision, json_t *secrets)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    const struct destination *destination = &question->destination;

    buffer_printf(&text, "%s  %s, %s port %u", verdict_text(decision.verdict),
                  destination_host(destination).text, destination->udp ? "UDP" : "TCP",
                  destination->port);
    if (question->target.len)
        buffer_printf(&text, ", %s %.*s", question->method, SPAN_FORMAT(question->target));
    if (decision.reason.code)
        buffer_printf(&text, "\n  reason   %s", reason_text(decision.reason).text);
    if (decision.rule)
        buffer_printf(&text, "\n  rule     %s", rule_text(decision.rule));
    if (decision.reason.code == REASON_PRIVATE_NAME ||
        decision.reason.code == REASON_PRIVATE_ADDRESS) {
        buffer_printf(&text, "\n  needs    ");
        add_private_rule(&text, question);
    }
    if (decision_passes(decision) && decision.protocol == PROTOCOL_TLS)
        buffer_printf(&text, "\n  TLS      %s",
                      decision.inspect ? "opened, and each request checked" : "relayed unopened");
    for (size_t i = 0; i < json_array_size(secrets); i++)
        buffer_printf(&text, "\n  secret   %s", json_string_value(json_array_get(secrets, i)));
    text_for_terminal(&safe, buffer_span(&text));
    puts(buffer_text(&safe));
}

static void print_answer(const struct policy *policy, const struct question *question,
                         struct decision decision)
{
    const struct destination *destination = &question->destination;
    json_t *secrets = usable_secrets(policy, question, decision);
    json_t *answer =
        json_pack("{s:s, s:s*, s:s*, s:s*, s:s, s:i, s:s, s:b, s:o}", "verdict",
                  verdict_text(decision.verdict), "rule", rule_text(decision.rule), "reason",
                  decision.reason.code ? reason_text(decision.reason).text : NULL, "reason_code",
                  reason_word(decision.reason.code), "host", destination_host(destination).text,
                  "port", destination->port, "proto", destination->udp ? "udp" : "tcp", "inspected",
                  decision.inspect, "secrets", secrets);

    if (answer && question->json) {
        json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (answer) {
        print_words(question, decision, secrets);
    }
    json_decref(answer);
}

int command_explain(int argc, char **argv)
{
    struct sandbox_request request = {0};
    struct question question = {0};
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request.file},
        {.name = "agent",
         .value = "AGENT",
         .help = "for the sandbox of 'keyweir agent AGENT', which needs no file",
         .text = &request.agent},
        {.name = "allow", .value = "RULE", .help = "add a rule", .list = &request.allow},
        {.name = "method",
         .value = "METHOD",
         .help = "the request's method (GET)",
         .text = &question.method},
        {.name = "resolves-to",
         .value = "IP",
         .help = "suppose that the name has this address",
         .text = &question.resolves_to},
        {.name = "json", .help = "answer in JSON", .flag = &question.json},
    };
    const struct usage usage = {
        .synopsis = "explain [-f FILE] [NAME] TARGET",
        .about = "Decides a host, host:port, address or URL as the gate would, without sending "
                 "anything,\n"
                 "and names the rule. Exits with 0 if it is allowed, and 1 if it is denied.",
        .example = "keyweir explain --method POST https://api.github.com/user/repos",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = 2,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    struct decision decision = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    request.may_lack_file = request.prefers_file = request.agent;
    request.name = arguments.word_count == 2 ? arguments.words[0] : NULL;
    if (result_failed(host_config_load(arguments.config, &config, &err)) ||
        result_failed(
            sandbox_load_with_extras(&request, &config, &arguments.arena, &sandbox, &err)) ||
        result_failed(read_question(arguments.words[arguments.word_count - 1], &question,
                                    &arguments.arena, &err)) ||
        result_failed(decide(sandbox.policy, &question, &decision, &err)))
        return error_report(&err);
    print_answer(sandbox.policy, &question, decision);
    return decision_passes(decision) ? EXIT_SUCCESS : EXIT_FAILURE;
}
