/* The programs that keyweir runs for itself get no secret. */
#include "base/file.h"
#include "base/paths.h"
#include "selftest/trial/trial_folder.h"

#define SEEN TRIAL_FOLDER "/seen"

enum {
    SEEN_SIZE_MAX = 1 << 20
};

/* Replaces skopeo with a script that saves its environment and fails. */
static struct result pull_gets_no_key(struct trial *trial, struct error *err)
{
    CLEANUP(keyweir_close) struct keyweir_process pull = KEYWEIR_PROCESS_NONE;
    CLEANUP(buffer_free) struct buffer seen = {0};
    const char **env = NULL;

    TRY(folder_make("bin", 0700, err));
    TRY(file_replace("bin/skopeo", SPAN("#!/bin/sh\nexport -p >" SEEN "; exit 1\n"), 0700, err));
    texts_add(&trial->arena, &env, "PATH=" TRIAL_FOLDER "/bin:/usr/bin:/bin");
    TEXTS_FOREACH (variable, trial_environment(trial))
        if (!span_starts_with(span_of(variable), SPAN("PATH=")))
            texts_add(&trial->arena, &env, variable);
    TRY(keyweir_start(&pull, (const char *[]){"image", "pull", "registry.test/app", NULL}, env,
                      err));
    TRY(lab_serve_until(trial->lab, pull.ended, err));
    TRY(file_read(SEEN, SEEN_SIZE_MAX, &seen, err));
    if (!strstr(buffer_text(&seen), "HOME="))
        return error_set(err, "skopeo did not get the variables that lead to your logins");
    if (strstr(buffer_text(&seen), trial->key))
        return error_set(err, "skopeo got the key");
    return RESULT_OK;
}

const struct test_case helper_cases[] = {
    {.name = "pull-variables",
     .claim = "the programs that pull an image get no key",
     .check_ended = pull_gets_no_key},
    {0},
};
