/* Starts a controller, leads it through the start of the run, and watches it. */
#include "supervisor/controller.h"

#include "control/handshake.h"
#include "supervisor/overlay.h"
#include "supervisor/supervisor_private.h"

enum {
    EXIT_TIMEOUT_MS = 2000
};

struct controller {
    struct supervisor *supervisor;
    const struct controller_request *request;
    struct child process;
    struct control_handshake *handshake; /* until `server` takes the connection */
    struct control_server *server;
    struct descriptors listeners;

    struct arena arena; /* has the first requests */
    struct control_configuration configuration;
    json_t *first_rules;
};

static struct result error_ended(const struct controller *controller, int status, struct error *err)
{
    return error_set(err,
                     "%s ended with status %d, and the API's state is lost; start keyweir again",
                     controller->request->title, status);
}

static struct result start_process(struct controller *controller, struct error *err)
{
    const struct controller_request *request = controller->request;
    AUTO_CLOSE int theirs = -1;

    TRY(control_handshake_open(&controller->handshake, &theirs, err));

    const int fds[] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [CONTROLLER_FD] = theirs,
    };

    TRY(helper_spawn(
        &controller->process, request->program,
        &(struct spawn){
            .env = request->env, .fds = fds, .fd_count = COUNT_OF(fds), .new_session = true},
        err));
    for (char **variable = request->env; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    return RESULT_OK;
}

/* Says how the program ended, if that is why the handshake failed. */
static struct result explain_failure(struct controller *controller, struct error *err)
{
    if (err->code != ERROR_NO_ANSWER)
        return RESULT_FAILED;
    return error_ended(controller, child_kill(&controller->process), err);
}

/* `reply` may be NULL. */
static struct result send_reply(struct controller *controller, const union control_reply *reply,
                                struct error *err)
{
    if (result_failed(control_handshake_reply(controller->handshake, reply, err)))
        return explain_failure(controller, err);
    return RESULT_OK;
}

struct result controller_abort_error(const struct control_abort *abort, struct error *err)
{
    return error_with_code(err, error_code_from_word(abort->code), "%s",
                           abort->text ? abort->text : "the sandbox's controller has failed");
}

/* Blocks until the controller has sent its next request, which must be of the `expected` kind. */
static struct result receive(struct controller *controller, enum control_request_kind expected,
                             struct control_request *request, struct error *err)
{
    if (result_failed(
            control_handshake_receive(controller->handshake, &controller->arena, request, err)))
        return explain_failure(controller, err);
    if (request->kind == CONTROL_CONFIGURE && expected == CONTROL_CONFIGURE)
        controller->listeners = request->streams;
    else
        descriptors_close(&request->streams);
    if (request->kind == CONTROL_ABORT) {
        TRY(send_reply(controller, NULL, err));
        return controller_abort_error(&request->abort, err);
    }
    if (request->kind != expected)
        return error_set(err, "%s sent a request out of turn; install keyweir again",
                         controller->request->title);
    return RESULT_OK;
}

static struct result answer_setup(struct controller *controller, struct error *err)
{
    struct control_request request;

    TRY(receive(controller, CONTROL_GET_SETUP, &request, err));

    const json_t *note = overlay_note(controller->supervisor);
    AUTO_FREE char *text = json_dumps(note, JSON_COMPACT);
    const union control_reply reply = {
        .setup = {.note = span_of(text),
                  .exports_ca = controller->supervisor->launch->export != NULL}};

    if (note && !text)
        return error_no_memory(err);
    return send_reply(controller, &reply, err);
}

static struct result use_resolvers(const struct control_configuration *configuration,
                                   struct host_config *config, struct error *err)
{
    if (configuration->resolver_count == 0)
        return RESULT_OK;
    if (configuration->resolver_count > RESOLVERS_MAX)
        return error_usage(err, "a sandbox has at most %d resolvers", RESOLVERS_MAX);
    for (size_t i = 0; i < configuration->resolver_count; i++) {
        const struct control_resolver *resolver = &configuration->resolvers[i];

        if (!address_parse(span_of(resolver->address), &config->upstream.dns[i].address))
            return error_usage(err, "each resolver needs an IP address");
        config->upstream.dns[i].port = resolver->port;
    }
    config->upstream.dns_count = configuration->resolver_count;
    config->upstream.dns_lacks_short_names = false;
    return RESULT_OK;
}

/* controller_await_start() sends the reply. */
static struct result take_configuration(struct controller *controller, struct spec_draft *draft,
                                        struct error *err)
{
    struct control_request request;
    const char **labels = NULL;

    TRY(receive(controller, CONTROL_CONFIGURE, &request, err));
    controller->configuration = request.configuration;
    TRY(use_resolvers(&request.configuration, draft->config, err));
    TRY(overlay_parse(request.configuration.overlay.rules, &controller->first_rules, err));
    draft->overlay = controller->first_rules;
    TEXTS_FOREACH (label, request.configuration.labels)
        texts_add(&controller->arena, &labels, label);
    TEXTS_FOREACH (label, draft->labels)
        texts_add(&controller->arena, &labels, label);
    draft->labels = labels;
    return controller->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result controller_open(struct supervisor *supervisor, struct spec_draft *draft,
                              struct controller **opened, struct error *err)
{
    const struct controller_request *request = &draft->launch->controller;

    if (!request->name)
        return RESULT_OK;

    struct controller *controller = *opened = malloc(sizeof *controller);

    if (!controller)
        return error_no_memory(err);
    *controller = (struct controller){.supervisor = supervisor, .request = request};
    TRY(start_process(controller, err));
    TRY(answer_setup(controller, err));
    return take_configuration(controller, draft, err);
}

static struct result confirm_configuration(struct controller *controller, struct error *err)
{
    CLEANUP(buffer_free) struct buffer certificate = {0};

    TRY(overlay_save_note(controller->supervisor, controller->configuration.overlay.note, err));
    authority_add_certificate(controller->supervisor->authority, &certificate);
    if (certificate.failed)
        return error_no_memory(err);
    return send_reply(
        controller, &(union control_reply){.configured.ca_certificate = buffer_span(&certificate)},
        err);
}

/* Without its controller, nobody could take a rule or a credential away from the sandbox. */
static void on_process_ended(int status, void *context)
{
    struct controller *controller = context;
    struct error why;

    if (run_state_is_over(supervisor_state(controller->supervisor)))
        return;
    error_ended(controller, status, &why);
    supervisor_abort(controller->supervisor, &why);
}

struct result controller_await_start(struct controller *controller, struct control_server *server,
                                     struct error *err)
{
    struct control_request request;

    if (!controller)
        return RESULT_OK;
    TRY(confirm_configuration(controller, err));
    TRY(receive(controller, CONTROL_START, &request, err));
    TRY(send_reply(controller, NULL, err));

    controller->server = server;
    TRY(control_handshake_finish(MOVE(controller->handshake), server, err));
    return child_watch(&controller->process, supervisor_loop(controller->supervisor),
                       CHILD_NO_TIME_LIMIT, on_process_ended, controller, err);
}

void controller_stop(struct controller *controller)
{
    if (!controller)
        return;
    control_handshake_close(MOVE(controller->handshake));
    if (controller->server)
        control_server_drop_children(MOVE(controller->server));
    child_wait_at_most(&controller->process, EXIT_TIMEOUT_MS);
}

void controller_free(struct controller *controller)
{
    if (!controller)
        return;
    descriptors_close(&controller->listeners);
    json_decref(controller->first_rules);
    arena_free(&controller->arena);
    free(controller);
}
