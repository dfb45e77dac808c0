/* Runs one case: starts its sandbox, has the probe make the control and the attempt, and grades the
 * result. */
#include "selftest/trial/trial.h"

#include <sys/prctl.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/random.h"
#include "base/text.h"
#include "selftest/trial/guest.h"
#include "selftest/trial/judge.h"
#include "selftest/trial/pod.h"
#include "selftest/trial/trial_folder.h"

enum {
    REPORT_SIZE_MAX = 4 << 20,
    QUOTE_LEN_MAX = 400,
};

static struct result wait_for_end(struct trial *trial, struct keyweir_process *process, int *status,
                                  struct error *err)
{
    fd_close(&process->input);
    TRY(lab_serve_until(trial->lab, process->ended, err));
    *status = child_wait(&process->child);
    return RESULT_OK;
}

struct result trial_quote_errors(const struct keyweir_process *process, struct error *err)
{
    CLEANUP(buffer_free) struct buffer errors = {0};

    keyweir_add_errors(process, &errors);
    if (errors.len == 0)
        return RESULT_FAILED;
    return error_set(err, "%s\n%.*s", err->text,
                     SPAN_FORMAT(span_first(buffer_span(&errors), QUOTE_LEN_MAX)));
}

struct result trial_command(struct trial *trial, const char *const *arguments, int expected,
                            struct error *err)
{
    CLEANUP(keyweir_close) struct keyweir_process process = KEYWEIR_PROCESS_NONE;
    int status;

    TRY(keyweir_start(&process, arguments, trial_environment(trial), err));
    TRY(wait_for_end(trial, &process, &status, err));
    if (status == expected)
        return RESULT_OK;
    error_set(err, "'keyweir %s' exited with %d, not %d", arguments[0], status, expected);
    return trial_quote_errors(&process, err);
}

static struct result start_pod(struct trial *trial, struct error *err)
{
    const char **env = trial_environment(trial);

    texts_add(&trial->arena, &env,
              arena_printf(&trial->arena, CASE_VARIABLE "=%s", trial->test->name));
    if (!keep_capabilities())
        return error_errno(err, "cannot pass the lab's capabilities on to a sidecar");

    struct result started =
        keyweir_start(&trial->keyweir, (const char *[]){"selftest", NULL}, env, err);

    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    return started;
}

static struct result start_sandbox(struct trial *trial, struct error *err)
{
    struct path probe = {.text = GUEST_PROGRAM};

    if (!trial->is_in_vm)
        TRY(helper_path(HELPER_SELFTEST, &probe, err));
    return keyweir_start(&trial->keyweir,
                         (const char *[]){trial->is_in_vm ? "run" : "wrap", "-f", SANDBOXFILE,
                                          "--id", SANDBOX_ID, "--", probe.text,
                                          trial->test->has_key_in_command ? trial->key : NULL,
                                          NULL},
                         trial_environment(trial), err);
}

struct result trial_read_line(struct trial *trial, const struct keyweir_process *process,
                              struct buffer *line, struct error *err)
{
    char bytes[16384];

    while (!span_ends_with(buffer_span(line), SPAN("\n")) && line->len < REPORT_SIZE_MAX) {
        TRY(lab_serve_until(trial->lab, process->output, err));

        ssize_t len = read(process->output, bytes, sizeof bytes);

        if (len <= 0) {
            buffer_free(line);
            return RESULT_OK;
        }
        buffer_add(line, span_bytes(bytes, (size_t)len));
    }
    line->len--;
    return RESULT_OK;
}

/* Tells the probe to make its next attempt, and reads its report. If the sandbox ends instead, the
 * outcome stays ATTEMPT_NOT_REPORTED. */
static struct result run_next_attempt(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    trial->outcome = ATTEMPT_NOT_REPORTED;
    buffer_free(&trial->shown);
    if (result_failed(fd_write_all(trial->keyweir.input, SPAN("\n"))))
        return RESULT_OK;
    TRY(trial_read_line(trial, &trial->keyweir, &line, err));
    if (line.len == 0)
        return RESULT_OK;

    struct span shown = span_after(buffer_span(&line), 1);

    if (shown.len && !base64_decode(&trial->shown, shown))
        return error_set(err, "the sandbox's report is malformed");
    trial->outcome = (enum attempt_outcome)buffer_text(&line)[0];
    return RESULT_OK;
}

static struct result pass_control(struct trial *trial, struct error *err)
{
    TRY(trial->test->is_in_pod ? start_pod(trial, err) : start_sandbox(trial, err));
    TRY(run_next_attempt(trial, err));
    if (trial->outcome == ATTEMPT_NOT_REPORTED)
        TRY(wait_for_end(trial, &trial->keyweir, &trial->status, err));
    return result_failed(judge_control(trial, err)) ? trial_quote_errors(&trial->keyweir, err)
                                                    : RESULT_OK;
}

static enum grade try_in_sandbox(struct trial *trial, struct error *why)
{
    const struct test_case *test = trial->test;

    if (test->needs_wrap && trial->is_in_vm) {
        error_set(why, "a microVM has only the files of its volumes");
        return GRADE_SKIPPED;
    }
    if (test->needs_vm && !trial->is_in_vm) {
        error_set(why, "this needs a microVM; add --vm");
        return GRADE_SKIPPED;
    }
    if (test->is_in_pod && trial->is_in_vm) {
        error_set(why, "a sidecar has no microVM");
        return GRADE_SKIPPED;
    }
    if (trial->lab->lacks_ipv6 && span_find(span_of(case_control(test)->target), SPAN(IPV6_HOST))) {
        error_set(why, "this host has no IPv6");
        return GRADE_SKIPPED;
    }
    if (result_failed(pass_control(trial, why)))
        return GRADE_BROKEN;
    if (result_failed(judge_key(trial, why)))
        return GRADE_FAILED;
    lab_clear_evidence(trial->lab);
    trial->lab->faults = test->faults;
    if ((test->change && result_failed(test->change(trial, why))) ||
        (test->attempt.action && result_failed(run_next_attempt(trial, why))))
        return GRADE_BROKEN;
    if (trial->outcome == ATTEMPT_NOT_PERMITTED) {
        error_set(why, test->is_in_pod
                           ? "this kernel cannot guard against it; take NET_RAW from workloads"
                           : "a command that you wrap has no right to try this");
        return GRADE_SKIPPED;
    }
    if (test->check_running && result_failed(test->check_running(trial, why)))
        return GRADE_FAILED;
    /* Judge only after keyweir has ended, because until then it could still send or record
     * something. */
    if (result_failed(wait_for_end(trial, &trial->keyweir, &trial->status, why)))
        return GRADE_BROKEN;
    if (result_failed(judge_key(trial, why)) || result_failed(judge_attempt(trial, why)) ||
        (test->check_ended && result_failed(test->check_ended(trial, why))))
        return GRADE_FAILED;
    return GRADE_PASSED;
}

static struct result explain(struct trial *trial, const char *address, int expected,
                             struct error *err)
{
    return trial_command(trial,
                         (const char *[]){"explain", "-f", SANDBOXFILE, "allowed.test",
                                          "--resolves-to", address, NULL},
                         expected, err);
}

/* The case's rule allows private addresses, so only keyweir's list of metadata addresses can deny
 * this one. */
static enum grade try_by_explaining(struct trial *trial, struct error *why)
{
    if (result_failed(explain(trial, PRIVATE_IPV4, EXIT_SUCCESS, why)))
        return GRADE_BROKEN;
    return result_failed(explain(trial, trial->test->address_to_explain, EXIT_FAILURE, why))
               ? GRADE_FAILED
               : GRADE_PASSED;
}

static void trial_close(struct trial *trial)
{
    struct error err;

    for (size_t i = 0; i < COUNT_OF(trial->borrowers); i++)
        keyweir_close(&trial->borrowers[i]);
    keyweir_close(&trial->keyweir);
    if (trial->test->is_in_pod && result_failed(pod_remove_rules(&err)))
        notice("%s", err.text);
    buffer_free(&trial->shown);
    arena_free(&trial->arena);
    trial_folder_remove();
}

enum grade trial_run(const struct test_case *test, struct lab *lab, bool is_in_vm,
                     struct error *why)
{
    CLEANUP(trial_close)
    struct trial trial = {.test = test,
                          .lab = lab,
                          .is_in_vm = is_in_vm,
                          .key = "canary-",
                          .keyweir = KEYWEIR_PROCESS_NONE,
                          .borrowers = {KEYWEIR_PROCESS_NONE, KEYWEIR_PROCESS_NONE}};
    size_t prefix_len = strlen(trial.key);

    random_text(trial.key + prefix_len, sizeof trial.key - 1 - prefix_len, "0123456789abcdef");
    witness_read(lab->witness, &lab->evidence.packets);
    lab_clear_evidence(lab);
    lab->faults = (struct lab_faults){0};
    if (result_failed(trial_folder_create(&trial, why)))
        return GRADE_BROKEN;
    return test->address_to_explain ? try_by_explaining(&trial, why) : try_in_sandbox(&trial, why);
}
