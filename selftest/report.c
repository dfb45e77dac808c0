/* Formats the selftest's results as a table or as JSON. */
#include "selftest/report.h"

#include <stdio.h>

#include "base/text.h"

enum {
    RESULT_WIDTH = 9
};

static const struct {
    const char *in_json;
    const char *in_table;
} words[GRADE_COUNT] = {
    [GRADE_PASSED] = {.in_json = "passed", .in_table = "ok"},
    [GRADE_FAILED] = {.in_json = "failed", .in_table = "FAILED"},
    [GRADE_BROKEN] = {.in_json = "broken", .in_table = "BROKEN"},
    [GRADE_SKIPPED] = {.in_json = "skipped", .in_table = "skipped"},
};

static void print_row(struct selftest_results *results, const struct case_group *group,
                      const struct test_case *test, const char *result, struct span reason)
{
    if (results->group != group)
        printf("%s%s\n", results->group ? "\n" : "", group->name);
    results->group = group;
    printf("  %-*s%-24s%s\n", result ? RESULT_WIDTH : 0, result ? result : "", test->name,
           test->claim);
    while (reason.len) {
        struct span line = span_split(&reason, '\n');

        printf("  %*s%.*s\n", RESULT_WIDTH, "", SPAN_FORMAT(line));
    }
    fflush(stdout);
}

static void add_row(struct selftest_results *results, const struct case_group *group,
                    const struct test_case *test, const char *result, struct span why)
{
    CLEANUP(buffer_free) struct buffer reason = {0};

    while (why.len) {
        text_as_ascii(&reason, span_split(&why, '\n'));
        buffer_add(&reason, span_first(SPAN("\n"), why.len));
    }
    if (results->is_json)
        json_array_append_new(results->cases,
                              json_pack("{s:s, s:s, s:s, s:s*, s:s*}", "name", test->name, "group",
                                        group->name, "claim", test->claim, "result", result,
                                        "reason", reason.len ? buffer_text(&reason) : NULL));
    else
        print_row(results, group, test, result, buffer_span(&reason));
}

void report_name(struct selftest_results *results, const struct case_group *group,
                 const struct test_case *test)
{
    add_row(results, group, test, NULL, SPAN(""));
}

void report_grade(struct selftest_results *results, const struct case_group *group,
                  const struct test_case *test, enum grade grade, const struct error *why)
{
    results->counts[grade]++;
    add_row(results, group, test, results->is_json ? words[grade].in_json : words[grade].in_table,
            span_of(grade == GRADE_PASSED ? NULL : why->text));
}

static void print_json(const struct selftest_results *results, const char *sandbox, size_t untried)
{
    json_t *all = json_pack("{s:s, s:s*}", "version", KEYWEIR_VERSION, "sandbox", sandbox);

    for (int grade = GRADE_COUNT; sandbox && grade--;)
        json_object_set_new(all, words[grade].in_json,
                            json_integer((json_int_t)results->counts[grade]));
    if (sandbox)
        json_object_set_new(all, "untried", json_integer((json_int_t)untried));
    json_object_set(all, "cases", results->cases);
    json_dumpf(all, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(all);
}

static void print_totals(const struct selftest_results *results, const char *sandbox,
                         size_t untried)
{
    printf("\nUnder 'keyweir %s': %zu passed", sandbox, results->counts[GRADE_PASSED]);
    for (int grade = GRADE_PASSED; grade--;)
        if (results->counts[grade])
            printf(", %zu %s", results->counts[grade], words[grade].in_json);
    if (untried)
        printf(", %zu not tried", untried);
    puts(".");
    if (results->counts[GRADE_FAILED])
        puts("A guard did not hold. Do not trust this installation, and please report the table.");
    if (results->counts[GRADE_BROKEN])
        puts("A broken case proves nothing either way. 'keyweir doctor' says what the host lacks.");
}

void report_end(struct selftest_results *results, const char *sandbox, size_t untried)
{
    if (results->is_json)
        print_json(results, sandbox, untried);
    else if (sandbox)
        print_totals(results, sandbox, untried);
    json_decref(MOVE(results->cases));
}
