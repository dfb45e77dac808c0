/* Starts supervisors, and waits for their answers. */
#include "api/daemon/common/startup.h"

#include "base/file.h"
#include "base/folders.h"
#include "control/launch.h"
#include "control/watch.h"
#include "policy/sandbox.h"

#define STATE_VARIABLE "KEYWEIR_STATE_DIR"

enum {
    TENANT_STARTUPS_MAX = 32,
    STARTUP_TIMEOUT_S = 1800, /* a first start may pull an image and build a kernel */
};

struct startup {
    LIST_ENTRY(startup) link;
    struct arena arena;
    struct daemon_request *request; /* NULL once the HTTP client has left */
    void (*on_started)(struct daemon_request *request);
    const char *tenant;
    struct control_address address;
    struct child process;
    struct control_watch *watch;
};

static void startup_free(struct startup *startup)
{
    control_watch_free(startup->watch);
    child_kill(&startup->process);
    if (startup->request)
        startup->request->release_work = NULL;
    LIST_REMOVE(startup, link);
    arena_free(&startup->arena);
    free(startup);
}

void startups_free(struct daemon *daemon)
{
    for (struct startup *startup = LIST_FIRST(&daemon->startups), *next; startup; startup = next) {
        next = LIST_NEXT(startup, link);
        startup_free(startup);
    }
}

struct result startup_check_limits(struct daemon_request *request, const struct tenant *tenant,
                                   struct error *err)
{
    const struct startup *startup;
    const char **ids = NULL;
    size_t starting = 0;

    TRY(control_list(request->state, request->arena, &ids, err));
    LIST_FOREACH (startup, &request->daemon->startups, link) {
        if (strcmp(startup->tenant, request->tenant) != 0)
            continue;
        starting++;
        if (!texts_contain(ids, span_of(startup->address.id)))
            texts_add(request->arena, &ids, startup->address.id);
    }
    if (texts_contain(ids, span_of(request->id)))
        return error_with_code(err, ERROR_EXISTS,
                               "a sandbox with the ID '%s' is running; end it, or give another",
                               request->id);
    if (texts_count(ids) >= tenant->sandboxes_max)
        return error_with_code(err, ERROR_TOO_MANY,
                               "this tenant may have %u sandboxes; end one first",
                               tenant->sandboxes_max);
    if (starting >= TENANT_STARTUPS_MAX)
        return error_with_code(err, ERROR_TOO_MANY,
                               "a tenant starts at most %d sandboxes at once; wait for one",
                               TENANT_STARTUPS_MAX);
    return RESULT_OK;
}

/* A supervisor that got as far as its control socket removes the Sandboxfile itself. */
static void startup_end(struct startup *startup)
{
    if (!startup->arena.failed && !control_is_running(startup->address))
        control_files_remove(startup->address);
    startup_free(startup);
}

static void on_answer(const union control_reply *reply, const struct error *failure, void *context)
{
    struct startup *startup = context;
    struct daemon_request *request = startup->request;
    void (*on_started)(struct daemon_request *) = startup->on_started;
    struct error crash;

    startup_end(startup);
    if (!request)
        return;
    if (reply) {
        on_started(request);
    } else if (failure->code == ERROR_SANDBOX_ENDED) {
        error_set(&crash, "the sandbox's supervisor ended before it answered");
        request_fail(request, &crash);
    } else {
        request_fail(request, failure);
    }
}

static void on_client_left(void *startup)
{
    ((struct startup *)startup)->request = NULL;
}

/* The supervisor gets the daemon's variables after the tenant's, because the host's secrets are
 * read from them. */
static const char **supervisor_environment(const struct daemon_request *request,
                                           const char *const *values, struct arena *arena)
{
    const char **env = NULL;

    texts_add(arena, &env, arena_printf(arena, STATE_VARIABLE "=%s", request->state));
    texts_add(arena, &env,
              arena_printf(arena, HOST_STATE_VARIABLE "=%s", request->daemon->state.text));
    TEXTS_FOREACH (value, values)
        texts_add(arena, &env, arena_printf(arena, GIVEN_PREFIX "%s", value));
    TEXTS_FOREACH (variable, environ)
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)) &&
            !span_starts_with(span_of(variable), SPAN(STATE_VARIABLE "=")))
            texts_add(arena, &env, variable);
    return env;
}

static struct result start_supervisor(struct startup *startup, const struct startup_setup *setup,
                                      struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const char **env = supervisor_environment(startup->request, setup->values, &scratch);
    const struct control_watch_setup watch = {.loop = startup->request->daemon->loop,
                                              .timeout_s = STARTUP_TIMEOUT_S,
                                              .on_end = on_answer,
                                              .context = startup};
    struct control_call *call;
    struct path folder;

    if (scratch.failed || startup->arena.failed)
        return error_no_memory(err);
    TRY(control_files_path(startup->address, &folder, err));
    TRY(folder_make(folder.text, 0700, err));
    TRY(file_replace(setup->launch.file, setup->sandboxfile, 0600, err));
    TRY(control_launch_open(&setup->launch, (char *const *)env, &startup->process, &call, err));
    return control_watch_new(call, &watch, &startup->watch, err);
}

struct result startup_begin(struct daemon_request *request, const struct startup_setup *setup,
                            struct error *err)
{
    struct startup *startup = calloc(1, sizeof *startup);

    if (!startup)
        return error_no_memory(err);
    startup->request = request;
    startup->on_started = setup->on_started;
    startup->tenant = arena_printf(&startup->arena, "%s", request->tenant);
    startup->address.state = arena_printf(&startup->arena, "%s", request->state);
    startup->address.id = arena_printf(&startup->arena, "%s", request->id);
    LIST_INSERT_HEAD(&request->daemon->startups, startup, link);
    request->work = startup;
    request->release_work = on_client_left;
    if (!result_failed(start_supervisor(startup, setup, err)))
        return RESULT_OK;
    startup_end(startup);
    return RESULT_FAILED;
}
