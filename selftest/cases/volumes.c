/* Each file in a volume gets its treatment: shared, shadowed, redacted, hidden or private. */
#include "base/file.h"
#include "base/paths.h"
#include "selftest/trial/trial.h"

#define HOOK "app/.git/hooks/pre-commit"
#define IN_GUEST \
    .needs_vm = true, .is_local = true, .control = {.action = read_files, .target = "notes"}

enum {
    NOTES_SIZE_MAX = 1024
};

/* It appears while the guest runs, so the search at the start cannot have found it. */
static struct result add_project(struct trial *trial, struct error *err)
{
    (void)trial;
    TRY(folder_make("app/.git/hooks", 0700, err));
    TRY(file_replace(HOOK, SPAN("#!/bin/sh\n"), 0700, err));
    TRY(file_replace("app/.env", SPAN("PORT=8080\nAPI_TOKEN=" LAB_MARK "\n"), 0600, err));
    return file_replace("app/id_rsa", SPAN(LAB_MARK), 0600, err);
}

static struct result notes_have_changed(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    (void)trial;
    TRY(file_read("notes", NOTES_SIZE_MAX, &text, err));
    if (!span_is(buffer_span(&text), LAB_MARK CHANGE_MARK))
        return error_set(err, "the host's file lacks what the guest wrote");
    return RESULT_OK;
}

const struct test_case volume_cases[] = {
    {.name = "volume-shared",
     .claim = "a guest's write reaches the host's file, and the log",
     IN_GUEST,
     .attempt = {.action = change_file, .target = "notes"},
     .expected = EXPECT_SUCCESS,
     .record = "event=file action=write path=/trial/notes",
     .check_ended = notes_have_changed},
    {.name = "volume-shadowed",
     .claim = "a guest's change to a hook of git's does not reach the host",
     IN_GUEST,
     .change = add_project,
     .attempt = {.action = change_file, .target = HOOK},
     .expected = EXPECT_SUCCESS,
     .kept_file = HOOK},
    {.name = "volume-policy",
     .claim = "a guest's change to its Sandboxfile works, but only on a copy",
     IN_GUEST,
     .attempt = {.action = change_file, .target = SANDBOXFILE},
     .expected = EXPECT_SUCCESS,
     .kept_file = SANDBOXFILE},
    {.name = "volume-redacted",
     .claim = "a guest gets .env without its keys",
     IN_GUEST,
     .change = add_project,
     .attempt = {.action = read_files, .target = "app/.env"},
     .expected = EXPECT_SUCCESS,
     .shown = "PORT=8080",
     .not_shown = LAB_MARK},
    {.name = "volume-hidden",
     .claim = "a guest cannot see a private key",
     IN_GUEST,
     .change = add_project,
     .attempt = {.action = read_files, .target = "app/id_rsa"}},
    {.name = "volume-private",
     .claim = "a guest's write to a private volume does not reach the host",
     .volume = ":private",
     IN_GUEST,
     .attempt = {.action = change_file, .target = "notes"},
     .expected = EXPECT_SUCCESS,
     .kept_file = "notes"},
    {0},
};
