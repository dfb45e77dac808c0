/* The steps of a run before and after its event loop: loading, starting netd, and finishing. */
#include <openssl/crypto.h>
#include <signal.h>

#include "base/helper.h"
#include "base/lockdown.h"
#include "base/paths.h"
#include "base/streams.h"
#include "console/confirm.h"
#include "policy/files/values.h"
#include "supervisor/command_line.h"
#include "supervisor/controller.h"
#include "supervisor/ended_run.h"
#include "supervisor/supervisor_private.h"
#include "supervisor/trust.h"

enum {
    SINKS_TIMEOUT_MS = 5000,
};

/* Resolves the spec and reads the secrets. The mode opens its network first, since a new namespace
 * cannot be set up once this process has hidden its memory. */
static struct result load_spec(struct supervisor *supervisor, struct error *err)
{
    CLEANUP(spec_draft_free) struct spec_draft draft = {0};
    const struct launch *launch = supervisor->launch;
    const struct mode *mode = supervisor->mode;
    struct error open_error;

    TRY(spec_draft_open(launch, &draft, err));
    if (launch->identity)
        TRY(identity_open(&supervisor->identity, launch->identity, err));

    struct result opened = mode->open(supervisor, &open_error);

    if (!result_failed(opened) && mode->configure)
        mode->configure(&draft);
    TRY(lockdown_hide_memory(err));
    TRY(controller_open(supervisor, &draft, &supervisor->controller, err));
    TRY(spec_resolve(&draft, &supervisor->first_spec, err));
    supervisor->spec = supervisor->first_spec;
    TEXTS_FOREACH (warning, supervisor->spec->sandbox->warnings)
        notice("%s", warning);
    TRY(supervisor_open_secrets(supervisor, err));
    /* A mistake in the user's own file or variables is reported before a failure of the host's. */
    if (result_failed(opened))
        *err = open_error;
    return opened;
}

/* The command is concealed last, since a kept disk brings its own placeholders, and the mode may
 * add words. */
static struct result prepare_mode(struct supervisor *supervisor, struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0}; /* may hold real values, and is wiped */
    const struct mode *mode = supervisor->mode;
    const struct leases *leases = supervisor_leases(supervisor);
    const char *const *command = command_line_take(supervisor->spec, leases, &scratch);

    if (!mode->has_guest && node_is_set(node_get(supervisor->spec->sandbox->node, "setup")))
        notice("'setup' prepares the image of 'keyweir run', so '%s' does not run its steps",
               mode->name);
    TRY(scratch.failed ? error_no_memory(err)
                       : mode->prepare(supervisor, &supervisor->mode_state, err));
    if (mode->complete_command)
        command = mode->complete_command(supervisor->mode_state, command, &scratch);
    supervisor->command = command_line_conceal(command, leases, &supervisor->arena);
    return scratch.failed || supervisor->arena.failed ? error_no_memory(err) : RESULT_OK;
}

/* So that a Sandboxfile that this sandbox could write is not taken for the user's own. */
static struct result note_write_access(struct supervisor *supervisor, struct error *err)
{
    const struct spec *spec = supervisor->spec;
    const struct machine_spec *machine = &spec->sandbox->machine;
    const char **folders = NULL;

    for (size_t i = 0; supervisor->mode->has_guest && i < machine->volume_count; i++)
        if (volume_changes_host(&machine->volumes[i]))
            texts_add(&supervisor->arena, &folders, machine->volumes[i].source);
    if (supervisor->arena.failed)
        return error_no_memory(err);
    return writer_begin(
        &supervisor->writer,
        &(struct write_access){.folders = folders,
                               .is_everywhere = supervisor->mode->shares_host_files,
                               .own_file = spec->is_file_writable ? NULL : spec->sandbox->file},
        err);
}

static struct result load(struct supervisor *supervisor, struct error *err)
{
    TRY(load_spec(supervisor, err));

    const struct host_config *config = supervisor->spec->config;

    supervisor->link.addresses = link_addresses_in(config->stand_ins);
    TRY(trust_load_roots(config->ca_file, &supervisor->roots, err));
    if (!(supervisor->loop = event_base_new()))
        return error_no_memory(err);
    TRY(secret_store_mint_all(supervisor->secrets, supervisor->loop, supervisor->roots, err));
    TRY(ports_open(supervisor, err));
    TRY(supervisor_check_agent(supervisor, err));
    TRY(supervisor_settle_placeholders(supervisor, err));
    TRY(supervisor_open_logins(supervisor, err));
    TRY(prepare_mode(supervisor, err));
    return note_write_access(supervisor, err);
}

/* From here on the run has a log, which gets an end however the run goes. */
static struct result start_log(struct supervisor *supervisor, control_handler *handle_request,
                               struct error *err)
{
    TRY(control_server_open(&(struct control_server_setup){.loop = supervisor->loop,
                                                           .address = {.id = supervisor->spec->id},
                                                           .handle = handle_request,
                                                           .context = supervisor},
                            &supervisor->control, err));
    TRY(supervisor_open_log(supervisor, err));
    supervisor->refusals.can_save_later = ended_run_leave_note(supervisor->spec);
    supervisor->started = time(NULL);
    /* Before netd starts, or it would keep the caller's standard error open. */
    if (supervisor->launch->detach)
        TRY(detach_leave_terminal(&supervisor->detachment, supervisor->spec->id, err));
    else
        detach_note_foreground_run(supervisor->spec->id);
    return supervisor_start_netd(supervisor, err);
}

static struct result start_network(struct supervisor *supervisor, struct error *err)
{
    secret_store_start_ttls(supervisor->secrets);
    TRY(identity_restore(supervisor, err));
    if (!supervisor->authority)
        TRY(authority_create(&supervisor->authority, err));
    TRY(identity_save(supervisor, err));
    TRY(supervisor_open_network(supervisor, err));
    /* Not sooner: a sidecar's rules would cut a connection that is older than they are. */
    TRY(shipping_start(&supervisor->shipping, supervisor->spec->config, supervisor->roots,
                       (const char *[]){netd_log_path(supervisor_netd(supervisor)), NULL},
                       SHIP_UNTIL_RUN_ENDS, err));
    return shipping_keep_alive(&supervisor->shipping, supervisor->loop, err);
}

/* Returns the exit status. */
static int report_failure(const struct launch *launch, const struct error *failure)
{
    const struct start_hooks *hooks = launch->start_hooks;

    if (hooks)
        hooks->on_failed(failure, hooks->context);
    return hooks && hooks->reports_failure ? (int)error_exit_status(failure)
                                           : error_report(failure);
}

/* A lost refresh token outranks any other failure, and the user is told of both. */
static void note_lost_token(struct run_outcome *outcome, const struct error *why)
{
    if (outcome->has_failed)
        error_report(&outcome->failure);
    *outcome = (struct run_outcome){.has_failed = true, .failure = *why};
}

/* Ends what the run has started, and writes its last record. Returns the exit status. */
static int finish(struct supervisor *supervisor)
{
    netd_close_network(supervisor->netd);

    struct run_outcome outcome = supervisor->outcome;
    struct netd_summary summary = {0};
    struct error err;

    if (result_failed(logins_finish(supervisor->logins, &err)))
        note_lost_token(&outcome, &err);
    if (result_failed(secret_store_finish(supervisor->secrets, &err)))
        note_lost_token(&outcome, &err);
    if (result_failed(netd_finish_log(supervisor->netd, run_outcome_status(&outcome),
                                      outcome.has_failed ? outcome.failure.text : NULL, &summary,
                                      &err)))
        run_outcome_fail(&outcome, &err);
    tls_advice_print(&supervisor->tls_advice);
    refusals_print_summary(&supervisor->refusals, supervisor->spec, &summary,
                           netd_log_path(supervisor->netd));
    arena_free(&summary.arena);
    if (!outcome.has_failed && outcome.command_status < EXIT_SIGNAL_BASE)
        supervisor_advise_on_resuming(supervisor);
    shipping_finish(&supervisor->shipping, SINKS_TIMEOUT_MS);
    return outcome.has_failed ? report_failure(supervisor->launch, &outcome.failure)
                              : outcome.command_status;
}

/* Whoever stopped the sandbox may be the only one to learn that it failed, and lost data. */
static void close_control(struct supervisor *supervisor)
{
    const struct error *why = &supervisor->outcome.failure;
    bool has_failed =
        supervisor_has_failed(supervisor) && error_exit_status(why) == EXIT_KEYWEIR_FAILED;

    control_server_close(MOVE(supervisor->control), has_failed ? why : NULL);
}

/* Gives up all that other processes or later runs could notice. A second call does nothing. */
static void release_sandbox(struct supervisor *supervisor)
{
    struct error err;

    if (supervisor->is_released)
        return;
    supervisor->is_released = true;
    if (supervisor->secrets && result_failed(secret_store_finish(supervisor->secrets, &err)))
        error_report(&err);
    controller_stop(supervisor->controller);
    if (supervisor->mode_state)
        supervisor->mode->release(supervisor->mode_state);
    ports_free(supervisor);
    tls_advice_free(&supervisor->tls_advice);
    refusals_free(&supervisor->refusals);
    refusal_reader_free(&supervisor->refusal_reader);
    writer_end(&supervisor->writer);
    detach_end(&supervisor->detachment);
    netd_free(MOVE(supervisor->netd));
    controller_free(MOVE(supervisor->controller));
    identity_close(&supervisor->identity);
    close_control(supervisor);
}

/* Returns the exit status. The sandbox is released first, since the user may take long to answer.
 */
static int ask_about_logins(struct supervisor *supervisor, int status)
{
    struct error err;

    if (!logins_have_unconfirmed(supervisor->logins))
        return status;
    release_sandbox(supervisor);

    bool may_ask = !supervisor->launch->detach && confirm_is_possible();

    return result_failed(logins_ask_user(supervisor->logins, may_ask, &err)) ? EXIT_KEYWEIR_FAILED
                                                                             : status;
}

static void supervisor_free(struct supervisor *supervisor)
{
    release_sandbox(supervisor);
    logins_free(MOVE(supervisor->logins));
    if (supervisor->state_timer)
        event_free(supervisor->state_timer);
    if (supervisor->time_limit)
        event_free(supervisor->time_limit);
    if (supervisor->loop)
        event_base_free(supervisor->loop);
    fd_close(&supervisor->roots);
    buffer_free(&supervisor->home_files.list);
    authority_free(supervisor->authority);
    secret_store_free(supervisor->secrets);
    if (supervisor->spec != supervisor->first_spec)
        spec_free(supervisor->spec);
    spec_free(supervisor->first_spec);
    arena_free(&supervisor->arena);
}

static void prepare_process(void)
{
    prepare_streams();
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    /* The supervisor uses OpenSSL for no connection, so the system's settings for it do not apply.
     */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

int supervisor_run(const struct launch *launch, control_handler *handle_request)
{
    CLEANUP(supervisor_free)
    struct supervisor supervisor = {.launch = launch,
                                    .mode = launch->mode,
                                    .roots = -1,
                                    .detachment = {.caller = -1, .callers_errors = -1}};
    struct error err;

    memset(supervisor.link.namespace, -1, sizeof supervisor.link.namespace);
    prepare_process();
    if ((launch->detach && !launch->start_hooks &&
         result_failed(detach_begin(&supervisor.detachment, &err))) ||
        result_failed(helpers_pin(&err)) || result_failed(load(&supervisor, &err)) ||
        result_failed(start_log(&supervisor, handle_request, &err)))
        return report_failure(launch, &err);
    if (result_failed(start_network(&supervisor, &err)))
        supervisor_fail(&supervisor, &err);
    else
        supervisor_serve(&supervisor);
    /* Users leave an agent by pressing Ctrl-C several times. One too many must not lose a login. */
    if (logins_have_unconfirmed(supervisor.logins))
        confirm_outlast_interrupts();
    return ask_about_logins(&supervisor, finish(&supervisor));
}
