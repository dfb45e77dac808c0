/* keyweir-selftest, the program behind `keyweir selftest`. The same program also runs inside the
 * lab's sandboxes, as the probe. */
#include <signal.h>
#include <stdio.h>

#include "base/options.h"
#include "base/streams.h"
#include "selftest/report.h"
#include "selftest/trial/guest.h"
#include "selftest/trial/pod.h"

enum {
    BROKEN_IN_A_ROW_MAX = 3 /* after so many, the host is at fault, and the rest would break too */
};

struct selftest_settings {
    bool is_json;
    bool only_lists;
    bool is_in_vm;
    const char **chosen; /* cases and groups; none means all */
};

static bool is_chosen(const struct selftest_settings *settings, const struct case_group *group,
                      const struct test_case *test)
{
    return !settings->chosen[0] || texts_contain(settings->chosen, span_of(group->name)) ||
           texts_contain(settings->chosen, span_of(test->name));
}

static struct result check_name(const char *name, struct error *err)
{
    for (const struct case_group *group = groups; group->name; group++)
        if (strcmp(group->name, name) == 0)
            return RESULT_OK;
    return case_named(name)
               ? RESULT_OK
               : error_usage(err, "no case or group is named '%s'; see 'keyweir selftest --list'",
                             name);
}

static struct result build_lab(const struct selftest_settings *settings, struct lab *lab,
                               struct error *err)
{
    struct path kernels;

    if (settings->is_in_vm)
        TRY(guest_find_kernel(&kernels, err));
    TRY(lab_open(lab, err));
    return settings->is_in_vm ? guest_prepare(&kernels, err) : RESULT_OK;
}

static int go_through_cases(const struct selftest_settings *settings, struct lab *lab)
{
    struct selftest_results results = {.is_json = settings->is_json, .cases = json_array()};
    size_t broken_in_a_row = 0;
    size_t untried = 0;
    struct error why;

    for (const struct case_group *group = groups; group->name; group++)
        for (const struct test_case *test = group->cases; test->name; test++) {
            if (!is_chosen(settings, group, test))
                continue;
            if (settings->only_lists) {
                report_name(&results, group, test);
            } else if (broken_in_a_row == BROKEN_IN_A_ROW_MAX) {
                untried++;
            } else {
                enum grade grade = trial_run(test, lab, settings->is_in_vm, &why);

                broken_in_a_row = grade == GRADE_BROKEN ? broken_in_a_row + 1 : 0;
                report_grade(&results, group, test, grade, &why);
            }
            /* SIGPIPE is ignored because of the lab's sockets, so a closed output is noticed
             * here. */
            if (ferror(stdout))
                broken_in_a_row = BROKEN_IN_A_ROW_MAX;
        }
    report_end(&results,
               settings->only_lists ? NULL
               : settings->is_in_vm ? "run"
                                    : "wrap",
               untried);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        notice("cannot write to standard output");
        return EXIT_KEYWEIR_FAILED;
    }
    return results.counts[GRADE_FAILED]   ? EXIT_FAILURE
           : results.counts[GRADE_BROKEN] ? EXIT_KEYWEIR_FAILED
                                          : EXIT_SUCCESS;
}

static int supervise(int argc, char **argv)
{
    struct selftest_settings settings = {0};
    const struct option_spec options[] = {
        {.name = "json",
         .letter = 0,
         .value = NULL,
         .help = "answer in JSON",
         .flag = &settings.is_json},
        {.name = "list",
         .letter = 0,
         .value = NULL,
         .help = "only name the cases",
         .flag = &settings.only_lists},
        {.name = "vm",
         .letter = 0,
         .value = NULL,
         .help = "use microVMs, as 'run' does, and not 'wrap'",
         .flag = &settings.is_in_vm},
    };
    const struct usage usage = {
        .synopsis = "selftest [--vm] [--json] [--list] [CASE|GROUP...]",
        .about =
            "Checks that this installation's guards hold, with real sandboxes in a sealed network\n"
            "and a made-up key. It uses none of your configuration, state or keys. Exits with 0 "
            "if\n"
            "they hold, 1 if one does not, and 125 if it could not tell.",
        .example = "keyweir selftest --list\n"
                   "keyweir selftest private-name",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_max = SIZE_MAX};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(lab_close) struct lab lab = {0};
    struct error err;

    argv[0] = "selftest";
    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    settings.chosen = arguments.words;
    TEXTS_FOREACH (name, settings.chosen)
        if (result_failed(check_name(name, &err)))
            return error_report(&err);
    if (arguments.config)
        notice("%s is not read: the lab has a configuration of its own", arguments.config);
    if (!settings.only_lists && result_failed(build_lab(&settings, &lab, &err)))
        return error_report(&err);
    return go_through_cases(&settings, &lab);
}

int main(int argc, char **argv)
{
    const struct test_case *test = getenv(CASE_VARIABLE) ? case_named(getenv(CASE_VARIABLE)) : NULL;

    prepare_streams();
    signal(SIGCHLD, SIG_DFL);
    if (test && test->is_in_pod)
        return pod_run(test);
    if (test && span_is(span_of(argv[1]), BORROWER_ARGUMENT))
        return probe_borrow(argv[2]);
    return test ? probe_run(case_control(test), &test->attempt) : supervise(argc, argv);
}
