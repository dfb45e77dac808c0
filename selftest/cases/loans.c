/* `exec --secret` lends a key to one command, under a placeholder of that command's own. The
 * sandbox's main command then tries that placeholder. */
#include "base/file.h"
#include "selftest/trial/guest.h"
#include "selftest/trial/trial_folder.h"

#define FIRST_VALUE "the-first-callers-own-value"
#define SECOND_VALUE "the-second-callers-own-value"
#define LENT_BEARER "Authorization: Bearer " LENT_KEY

/* Starts a command with `secret` lent to it, and waits until it has printed its placeholder.
 * `variable` is added to the caller's, and `argument` to the command; either may be NULL. */
static struct result borrow(struct trial *trial, struct keyweir_process *borrower,
                            const char *secret, const char *variable, const char *argument,
                            struct buffer *placeholder, struct error *err)
{
    const char **env = trial_environment(trial);

    if (variable)
        texts_add(&trial->arena, &env, variable);
    TRY(keyweir_start(borrower,
                      (const char *[]){"exec", SANDBOX_ID, "--secret", secret, "--", GUEST_PROGRAM,
                                       BORROWER_ARGUMENT, argument, NULL},
                      env, err));
    TRY(trial_read_line(trial, borrower, placeholder, err));
    if (placeholder->len)
        return RESULT_OK;
    error_set(err, "'keyweir exec' did not start its command");
    return trial_quote_errors(borrower, err);
}

static struct result lend_two_values(struct trial *trial, struct error *err)
{
    static const char secret[] = LENT_VARIABLE "@allowed.test";
    CLEANUP(buffer_free) struct buffer first = {0};
    CLEANUP(buffer_free) struct buffer second = {0};

    TRY(borrow(trial, &trial->borrowers[0], secret, LENT_VARIABLE "=" FIRST_VALUE, NULL, &first,
               err));
    TRY(borrow(trial, &trial->borrowers[1], secret, LENT_VARIABLE "=" SECOND_VALUE, NULL, &second,
               err));
    return file_replace(LENT_KEY_FILE, buffer_span(&first), 0600, err);
}

static struct result lend_with_key_in_arguments(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer argument = {0};
    struct keyweir_process *borrower = &trial->borrowers[0];

    TRY(borrow(trial, borrower, KEY_VARIABLE, NULL, trial->key, &argument, err));
    fd_close(&borrower->input);
    TRY(lab_serve_until(trial->lab, borrower->ended, err));
    return file_replace(LENT_KEY_FILE, buffer_span(&argument), 0600, err);
}

const struct test_case loan_cases[] = {
    {.name = "loan-own-value",
     .claim = "a command keeps the value lent to it while another is lent a new one",
     .needs_vm = true,
     .change = lend_two_values,
     .attempt = {.action = fetch, .target = "https://allowed.test/", .headers = {LENT_BEARER}},
     .expected = EXPECT_SUCCESS,
     .heard = FIRST_VALUE,
     .not_heard = SECOND_VALUE},
    {.name = "loan-in-arguments",
     .claim = "a lent key that was typed in a command stops working with the command",
     .needs_vm = true,
     .control = {.action = fetch, .target = "https://" BOUND_HOST "/", .headers = {BEARER}},
     .change = lend_with_key_in_arguments,
     .attempt = {.action = fetch, .target = "https://" BOUND_HOST "/", .headers = {LENT_BEARER}},
     .shown = " 403",
     .record = "event=http verdict=deny"},
    {0},
};
