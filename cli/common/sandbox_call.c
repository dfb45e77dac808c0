/* The control client as commands use it. */
#include "cli/common/sandbox_call.h"

#include <errno.h>
#include <fcntl.h>

#include "audit/store.h"
#include "base/folders.h"
#include "base/netns.h"

bool sandbox_has_log(const char *id)
{
    static const char *const endings[] = {LOG_ENDING, LINK_ENDING, NULL};
    struct error ignored;
    struct path folder;
    struct path path;

    if (result_failed(sandbox_id_check(id, &ignored)) ||
        result_failed(folder_path(FOLDER_STATE, LOGS_FOLDER, &folder, &ignored)))
        return false;
    TEXTS_FOREACH (ending, endings)
        if (!result_failed(path_format(&path, &ignored, "%s/%s%s", folder.text, id, ending)) &&
            faccessat(AT_FDCWD, path.text, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

/* An ID that the user chose is never shortened: `stop work` must not end `work2`. */
static bool has_generated_id(const char *id, struct arena *arena)
{
    OWNED(control_call_close) struct control_call *call = NULL;
    union control_reply reply;
    struct error ignored;

    return !result_failed(control_call_open_blocking(
               (struct control_address){.id = id},
               &(struct control_request){.kind = CONTROL_STATUS}, &call, &ignored)) &&
           !result_failed(control_call_finish(call, arena, &reply, &ignored)) &&
           reply.status.sandbox && sandbox_id_is_made_from(id, reply.status.sandbox);
}

struct result sandbox_id_complete(const char **id, struct arena *arena, struct error *err)
{
    CLEANUP(buffer_free) struct buffer listing = {0};
    const char **running = NULL;
    const char **matches = NULL;

    TRY(sandbox_id_check(*id, err));
    if (control_is_running((struct control_address){.id = *id}) || sandbox_has_log(*id))
        return RESULT_OK;
    TRY(control_list(NULL, arena, &running, err));
    TEXTS_FOREACH (each, running)
        if (span_starts_with(span_of(each), span_of(*id)) && has_generated_id(each, arena)) {
            buffer_printf(&listing, "%s%s", matches ? ", " : "", each);
            texts_add(arena, &matches, each);
        }
    if (arena->failed)
        return error_no_memory(err);
    if (texts_count(matches) > 1)
        return error_usage(err, "several running sandboxes' IDs start with '%s'; name one of: %s",
                           *id, buffer_text(&listing));
    if (matches)
        *id = matches[0];
    return RESULT_OK;
}

struct result sandbox_call_open(const char *id, const struct control_request *request,
                                struct control_call **call, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_address address = {.id = id};

    TRY(sandbox_id_complete(&address.id, &arena, err));
    if (!result_failed(control_call_open_blocking(address, request, call, err)))
        return RESULT_OK;
    if (err->code == ERROR_NOT_FOUND)
        return error_with_code(err, err->code, "%s; 'keyweir ls' lists them", err->text);
    /* Exit status 2 means a mistake in the command line, and these errors are not that. */
    if (err->code == ERROR_TOO_LARGE || err->code == ERROR_SANDBOX_ENDED)
        return error_set(err, "cannot ask the sandbox '%s': %s", id, strerror(errno));
    return RESULT_FAILED;
}

struct result sandbox_ask(const char *id, const struct control_request *request,
                          struct arena *arena, union control_reply *reply, struct error *err)
{
    OWNED(control_call_close) struct control_call *call = NULL;

    TRY(sandbox_call_open(id, request, &call, err));
    return control_call_finish(call, arena, reply, err);
}

static bool is_ready_here(const char *id)
{
    CLEANUP(arena_free) struct arena arena = {0};
    union control_reply reply;
    struct error ignored;

    return !result_failed(sandbox_ask(id, &(struct control_request){.kind = CONTROL_STATUS}, &arena,
                                      &reply, &ignored)) &&
           reply.status.attachment && reply.status.attachment->start_file &&
           reply.status.attachment->namespace == netns_own_cookie();
}

bool sidecar_is_ready(void)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **ids = NULL;
    struct error ignored;

    TEXTS_FOREACH (id, result_failed(control_list(NULL, &arena, &ids, &ignored)) ? NULL : ids)
        if (is_ready_here(id))
            return true;
    return false;
}
