/* Lists keyweir's own files, secrets' files and the paths under 'hide', for a mode to cover. */
#include "supervisor/covers.h"

#include "audit/seal.h"
#include "audit/sink_progress.h"
#include "audit/store.h"
#include "base/folders.h"
#include "base/helper.h"
#include "base/text.h"
#include "control/directory.h"
#include "policy/files/writers.h"
#include "supervisor/repository.h"
#include "vault/logins/store.h"
#include "vm-launcher/shadows/format.h"
#include "vm-launcher/store/image/image.h"
#include "vm-launcher/store/image/results.h"

static void add(struct supervisor *supervisor, const char ***list, const char *path)
{
    if (path)
        texts_add(supervisor_arena(supervisor), list,
                  arena_printf(supervisor_arena(supervisor), "%s", path));
}

static struct result hide_state(struct supervisor *supervisor, struct covered_paths *covers,
                                struct error *err)
{
    static const char *const parts[] = {
        LOGS_FOLDER,          CONTROL_FOLDER,  APPROVALS_FOLDER, IMAGES_FOLDER,
        SETUP_RESULTS_FOLDER, DISKS_FOLDER,    KEYS_FOLDER,      PROGRESS_FOLDER,
        TENANTS_FOLDER,       SIDECARS_FOLDER, WRITERS_FOLDER,   CHANGES_FOLDER,
        HOMES_FOLDER,         LOGINS_FOLDER,   ORIGINS_FOLDER,   NULL};
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct path path;

    if (getenv(HOST_STATE_VARIABLE)) {
        add(supervisor, &covers->hidden, getenv(HOST_STATE_VARIABLE));
        return RESULT_OK;
    }
    TRY(folder_ensure(FOLDER_STATE, "", &path, err));

    AUTO_FREE char *state = realpath(path.text, NULL);

    if (!here || !state || !path_within(here, state)) {
        add(supervisor, &covers->hidden, path.text);
        return RESULT_OK;
    }
    /* The command could not work in a folder that is hidden whole. */
    TEXTS_FOREACH (part, parts) {
        TRY(folder_ensure(FOLDER_STATE, part, &path, err));
        add(supervisor, &covers->hidden, path.text);
    }
    return RESULT_OK;
}

static void hide_secret_files(struct supervisor *supervisor, struct covered_paths *covers)
{
    TEXTS_FOREACH (file, secret_store_places(supervisor_secrets(supervisor), SECRET_FROM_FILE))
        add(supervisor, &covers->hidden, file);
}

/* The paths under the Sandboxfile's 'hide'. */
static void hide_listed_paths(struct supervisor *supervisor, struct covered_paths *covers)
{
    TEXTS_FOREACH (file, supervisor_spec(supervisor)->sandbox->hide)
        add(supervisor, &covers->hidden, file);
}

/* A pinned program can still be overwritten in place, and it may be started again at any time. */
static struct result protect_helpers(struct supervisor *supervisor, struct covered_paths *covers,
                                     struct error *err)
{
    struct path path;

    for (enum helper_program helper = 0; helper < HELPER_COUNT; helper++)
        if (helper_is_pinned(helper)) {
            TRY(helper_path(helper, &path, err));
            add(supervisor, &covers->protected, path.text);
        }
    return RESULT_OK;
}

struct result covers_list(struct supervisor *supervisor, struct covered_paths *covers,
                          struct error *err)
{
    static const enum folder folders_for_later_runs[] = {FOLDER_CONFIG, FOLDER_CACHE};
    struct error ignored;
    struct path path;

    *covers = (struct covered_paths){0};
    if (!supervisor_spec(supervisor)->is_file_writable)
        add(supervisor, &covers->protected, supervisor_spec(supervisor)->sandbox->file);
    add(supervisor, &covers->protected, supervisor_spec(supervisor)->config->ca_file);
    TRY(protect_helpers(supervisor, covers, err));
    /* A folder that we cannot create needs no cover, since the sandbox cannot create it either. */
    for (size_t i = 0; i < COUNT_OF(folders_for_later_runs); i++)
        if (!result_failed(folder_ensure(folders_for_later_runs[i], "", &path, &ignored)))
            add(supervisor, &covers->protected, path.text);
    TEXTS_FOREACH (file, supervisor_spec(supervisor)->config->files)
        add(supervisor,
            supervisor_spec(supervisor)->config->upstream.proxy.credentials ? &covers->hidden
                                                                            : &covers->protected,
            file);
    add(supervisor, &covers->hidden, netd_log_path(supervisor_netd(supervisor)));
    add(supervisor, &covers->hidden, supervisor_spec(supervisor)->config->audit.key_file);
    hide_secret_files(supervisor, covers);
    TRY(hide_state(supervisor, covers, err));
    hide_listed_paths(supervisor, covers);
    return supervisor_arena(supervisor)->failed ? error_no_memory(err) : RESULT_OK;
}

void covers_warn_of_tracked(struct supervisor *supervisor, const char *path)
{
    CLEANUP(buffer_free) struct buffer name = {0};

    text_as_ascii(&name, span_of(path));
    supervisor_notice(supervisor,
                      arena_printf(supervisor_arena(supervisor),
                                   "git tracks the hidden %s, so its committed versions stay "
                                   "readable, and git fails where it would read it; untrack it "
                                   "with 'git rm -r --cached', or have git skip each file with "
                                   "'git update-index --skip-worktree'",
                                   buffer_text(&name)));
}

void covers_warn_of_tracked_redacted(struct supervisor *supervisor, const char *name)
{
    supervisor_notice(supervisor,
                      arena_printf(supervisor_arena(supervisor),
                                   "git tracks the redacted %s, so the sandbox's git would commit "
                                   "it without its keys; move them to an untracked file, untrack "
                                   "it with 'git rm --cached', or have git skip it with 'git "
                                   "update-index --skip-worktree'",
                                   name));
}

struct result covers_list_tracked(struct supervisor *supervisor, const char *path,
                                  const char ***files, struct error *err)
{
    struct repository repository;

    *files = NULL;
    if (!repository_find(supervisor_arena(supervisor), path, &repository))
        return RESULT_OK;
    TRY(repository_tracked(supervisor_arena(supervisor), &repository, path, files, err));
    if (*files)
        covers_warn_of_tracked(supervisor, path);
    return RESULT_OK;
}
