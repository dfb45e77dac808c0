/* The control client as commands use it. */
#include "cli/common/sandbox_call.h"

#include <errno.h>

#include "base/netns.h"

struct result sandbox_call_open(const char *id, const struct control_request *request,
                                struct control_call **call, struct error *err)
{
    struct control_address address = {.id = id};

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
