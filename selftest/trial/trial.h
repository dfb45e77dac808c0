/* A trial is one run of one case. */
#pragma once

#include "base/texts.h"
#include "selftest/trial/case.h"
#include "selftest/trial/keyweir_process.h"

/* The working directory during a trial. The other paths are relative to it. */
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
    struct keyweir_process keyweir;
    struct keyweir_process borrowers[2]; /* commands of `exec --secret` that a case has started */
    int status;
    enum attempt_outcome outcome; /* of the latest attempt */
    struct buffer shown;
};

/* Sets `why` unless the case passes. */
enum grade trial_run(const struct test_case *test, struct lab *lab, bool is_in_vm,
                     struct error *why);

/* Runs another keyweir command to its end. Fails unless the command exits with `expected`. */
MUST_USE struct result trial_command(struct trial *trial, const char *const *arguments,
                                     int expected, struct error *err);
/* Reads the process's next line of output, without the line break. `line` is empty if the process
 * ends first. */
MUST_USE struct result trial_read_line(struct trial *trial, const struct keyweir_process *process,
                                       struct buffer *line, struct error *err);
/* Adds the start of the program's standard error to `err`, and fails. */
MUST_USE struct result trial_quote_errors(const struct keyweir_process *process, struct error *err);
