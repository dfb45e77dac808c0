#include "cli/common/kept_changes.h"

#include <stdio.h>
#include <time.h>

#include "audit/store.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/json_text.h"
#include "base/text.h"
#include "cli/common/listing.h"
#include "vm-launcher/shadows/format.h"
#include "vm-launcher/shadows/store.h"

static bool has_log(struct arena *arena, const char *state, const char *id)
{
    const char *start = arena_printf(arena, "%s/" LOGS_FOLDER "/%s", state, id);
    struct stat status;

    return lstat(arena_printf(arena, "%s" LOG_ENDING, start), &status) == 0 ||
           lstat(arena_printf(arena, "%s" LINK_ENDING, start), &status) == 0;
}

struct result kept_changes_find(const char *id, struct arena *arena, const char **folder,
                                struct error *err)
{
    const char **states = is_plain_name(id, NAME_MAX) ? state_folders(arena, "") : NULL;
    bool is_known = false;

    *folder = NULL;
    TEXTS_FOREACH (state, states) {
        const char *path = arena_printf(arena, "%s/" CHANGES_FOLDER "/%s", state, id);
        bool has_store = access(path, F_OK) == 0;

        if (has_store && *folder)
            return error_usage(err,
                               "several tenants have a run '%s'; set KEYWEIR_STATE_DIR to the "
                               "folder of one, such as %s",
                               id, state);
        *folder = has_store ? path : *folder;
        is_known |= has_store || has_log(arena, state, id);
        if (is_known && state == states[0])
            break;
    }
    if (!is_known)
        return error_with_code(err, ERROR_NOT_FOUND,
                               "no run with the ID '%s' has changes; 'keyweir diff' lists those "
                               "that have",
                               id);
    return RESULT_OK;
}

/* The folder that the changes are most likely meant for. */
static json_t *main_volume(struct arena *arena, const char *folder)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const char *source = NULL;
    struct nv_reader volume;
    struct error ignored;

    if (result_failed(file_read(arena_printf(arena, "%s/" SHADOWS_PLAN, folder), SHADOWS_FILE_MAX,
                                &bytes, &ignored)))
        return NULL;

    struct nv_reader plan = nv_read(buffer_span(&bytes));

    for (struct nv_iterator volumes = nv_each(&plan, "volume"); nv_next_list(&volumes, &volume);) {
        if (nv_flag(&volume, "is_private"))
            return json_text(nv_text(&volume, "source"));
        source = source ? source : nv_text(&volume, "source");
    }
    return json_text(source);
}

static json_t *describe(struct arena *arena, const char *folder, const char *id)
{
    bool is_wanted = access(arena_printf(arena, "%s/" SHADOWS_WANTED, folder), F_OK) == 0;
    bool is_finished = access(arena_printf(arena, "%s/" SHADOWS_EXPIRING, folder), F_OK) == 0;
    const char *state = shadow_store_is_in_use(folder) ? "running"
                        : is_finished && !is_wanted    ? "expiring"
                                                       : "waiting";
    struct stat status = {0};
    struct tm parts;
    char time[32] = "";

    if (stat(folder, &status) == 0 && gmtime_r(&status.st_mtime, &parts))
        strftime(time, sizeof time, "%FT%TZ", &parts);
    return json_pack("{s:o, s:s, s:s, s:o*, s:o}", "id", json_text(id), "state", state, "time",
                     time, "volume", main_volume(arena, folder), "folder", json_text(folder));
}

void kept_changes_list(struct arena *arena, bool as_json)
{
    json_auto_t *rows = json_array();

    TEXTS_FOREACH (state, state_folders(arena, "")) {
        const char *changes = arena_printf(arena, "%s/" CHANGES_FOLDER, state);

        TEXTS_FOREACH (id, folder_list(arena, changes))
            json_array_append_new(rows,
                                  describe(arena, arena_printf(arena, "%s/%s", changes, id), id));
    }
    print_listing(rows,
                  (struct column[]){{.heading = "ID", .key = "id"},
                                    {.heading = "STATE", .key = "state"},
                                    {.heading = "TIME", .key = "time"},
                                    {.heading = "VOLUME", .key = "volume"},
                                    {0}},
                  as_json);
}

int kept_changes_act(const char *action, struct arguments *arguments, const char *if_none)
{
    struct arena *arena = &arguments->arena;
    const char **argv = NULL;
    const char *folder;
    struct error err;

    if (result_failed(kept_changes_find(arguments->words[0], arena, &folder, &err)))
        return error_report(&err);
    if (!folder) {
        fputs(if_none, stdout);
        return EXIT_SUCCESS;
    }
    texts_add(arena, &argv, "keyweir-changes");
    texts_add(arena, &argv, action);
    texts_add(arena, &argv, folder);
    TEXTS_FOREACH (word, arguments->words + 1)
        texts_add(arena, &argv, word);
    if (arena->failed)
        error_no_memory(&err);
    else
        helper_exec(HELPER_CHANGES, (char **)argv, &err);
    return error_report(&err);
}
