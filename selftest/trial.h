/* One run of one case. */
#pragma once

#include "base/texts.h"
#include "selftest/case.h"
#include "selftest/program.h"

/* A trial's own folder, and the current one. The other paths are relative to it. */
#define TRIAL_FOLDER LAB_FOLDER "/trial"
#define SANDBOX_ID "selftest"
#define SANDBOXFILE "project/Sandboxfile"
#define LOG_FILE "state/logs/" SANDBOX_ID ".jsonl"

enum grade {
    GRADE_BROKEN, /* the case could not be tried, or its control did not get through */
    GRADE_FAILED,
    GRADE_SKIPPED,
    GRADE_PASSED,
    GRADE_COUNT,
};

struct trial {
    const struct test_case *test;
    struct lab *lab;
    bool is_in_vm;
    struct arena arena;
    char key[sizeof "canary-" + 32];
    struct program keyweir;
    struct program borrowers[2]; /* commands of `exec --secret` that a case has started */
    int status;
    enum fate fate; /* of the latest attempt; 0 if it was never reported */
    struct buffer shown;
};

/* `why` is set unless it passes. */
enum grade trial_run(const struct test_case *test, struct lab *lab, bool is_in_vm,
                     struct error *why);

/* Runs another command of keyweir's to its end. Fails unless it exits with `expected`. */
MUST_USE struct result trial_command(struct trial *trial, const char *const *arguments,
                                     int expected, struct error *err);
/* The program's next line of output, without its end. Empty if the program ends first. */
MUST_USE struct result trial_read_line(struct trial *trial, const struct program *program,
                                       struct buffer *line, struct error *err);
/* Adds the start of the program's standard error to `err`, and fails. */
MUST_USE struct result trial_quote_errors(const struct program *program, struct error *err);
