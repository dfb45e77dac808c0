
#include <openssl/crypto.h>
#include <signal.h>

#include "base/lockdown.h"
#include "base/paths.h"
#include "base/streams.h"
#include "control/socket.h"
#include "supervisor/control.h"
#include "supervisor/environment.h"
#include "supervisor/trust.h"

enum {
    SINKS_PATIENCE_MS = 5000,
};

static struct result choose_id(struct supervisor *supervisor, struct error *err)
{

    supervisor->id = supervisor->launch->id ? supervisor->launch->id
                                            : id_make(&supervisor->arena, supervisor->first.name);
    TEXTS_FOREACH (label, supervisor->launch->labels)
        if (!strchr(label, '=') || label[0] == '=')
            return error_usage(err, "write the label '%s' as KEY=VALUE", label);
    return id_check(supervisor->id, err);
}

/* Overwrites one of keyweir's own arguments, which `ps` shows to every user. */
static void wipe_argument(const char *argument)
{
    memset((char *)argument, '*', strlen(argument));
}

/* A shell expands "$KEY" before keyweir starts, so a real value easily lands in the command. */
static void take_command(struct supervisor *supervisor)
{
    char **typed = supervisor->launch->command;

    TEXTS_FOREACH (word, typed[0] ? (const char **)typed : supervisor->first.command) {
        CLEANUP(buffer_free) struct buffer concealed = {0};
        bool has_value = leases_conceal(supervisor_leases(supervisor), span_of(word), &concealed);

        texts_add(&supervisor->arena, &supervisor->command,
                  arena_string(&supervisor->arena, span_of(word)));
        if (has_value)
            wipe_argument(word);
    }
}

/* Only once the link is prepared: a kept disk brings its own placeholders, and an entrypoint joins
 * the command. */
static void conceal_command(struct supervisor *supervisor)
{
    bool had_value = false;

    for (const char **word = supervisor->command; word && *word; word++) {
        const char *concealed = environment_conceal(supervisor, *word);

        if (supervisor->arena.failed || strcmp(concealed, *word) == 0)
            continue;
        explicit_bzero((char *)*word, strlen(*word));
        *word = concealed;
        had_value = true;
    }
    if (had_value)
        notice("the command held a secret's real value, and gets its placeholder instead");
}

/* Else a misspelt name would have the host's own secret used in place of the tenant's. */
static struct result check_given_values(struct supervisor *supervisor, struct error *err)
{
    TEXTS_FOREACH (variable, supervisor->launch->request.tenant ? environ : NULL) {
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)))
            continue;

        const char *name = variable + strlen(GIVEN_PREFIX);

        name = arena_printf(&supervisor->arena, "%.*s", (int)strcspn(name, "="), name);
        if (!sandbox_secret(&supervisor->first, name))
            return error_usage(err,
                               "'values' has %.64s, which is not among the sandbox's secrets; add "
                               "it there, or remove it",
                               name);
    }
    return RESULT_OK;
}

static struct result load_sandbox(struct supervisor *supervisor, struct error *err)
{
    TRY(sandbox_load(&supervisor->launch->request, &supervisor->config, &supervisor->first, err));
    supervisor->sandbox = &supervisor->first;
    supervisor->policy = supervisor->first.policy;
    TRY(check_given_values(supervisor, err));
    TRY(choose_id(supervisor, err));

    struct path real;

    if (supervisor->first.file && realpath(supervisor->first.file, real.text))
        supervisor->real_file = arena_printf(&supervisor->arena, "%s", real.text);
    supervisor_note_file(supervisor);
    return supervisor->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result load(struct supervisor *supervisor, struct error *err)
{
    const struct launch *launch = supervisor->launch;

    TRY(host_config_load(launch->config, &supervisor->config, err));
    memcpy(supervisor->stand_ins.ranges, supervisor->config.stand_ins,
           sizeof supervisor->stand_ins.ranges);
    supervisor->addresses = link_addresses_in(supervisor->config.stand_ins);
    if (launch->identity)
        TRY(identity_open(&supervisor->identity, launch->identity, err));

    /* Of two errors, the one in the user's own hands is the one to hear first. */
    struct error unmade;
    struct result made = launch->mode->open(supervisor, &unmade);

    TRY(lockdown_hide_memory(err));
    if (launch->attendant.prepare)
        TRY(launch->attendant.prepare(launch->attendant.context, supervisor, err));
    TRY(load_sandbox(supervisor, err));
    TRY(supervisor_open_secrets(supervisor, err));
    if (result_failed(made)) {
        *err = unmade;
        return made;
    }
    TRY(trust_load_roots(supervisor->config.ca_file, &supervisor->roots, err));
    if (!(supervisor->loop = event_base_new()) ||
        !(supervisor->names = names_new(supervisor->loop, &supervisor->config.upstream)))
        return error_no_memory(err);
    TRY(secret_store_mint_all(supervisor->secrets, supervisor->loop, supervisor->roots, err));
    take_command(supervisor);
    TRY(supervisor->arena.failed ? error_no_memory(err) : launch->mode->prepare(supervisor, err));
    conceal_command(supervisor);
    return supervisor->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static void on_log_failed(const struct error *err, void *context)
{
    supervisor_abort(context, err);
}

static struct result open_log(struct supervisor *supervisor, struct error *err)
{
    TRY(control_open(supervisor, err));
    TRY(audit_open(&(struct audit_setup){supervisor->launch->audit, supervisor->first.name,
                                         supervisor->id, supervisor->launch->labels,
                                         &supervisor->config.audit,
                                         supervisor->launch->request.tenant, supervisor->loop,
                                         on_log_failed, supervisor},
                   &supervisor->log, err));
    supervisor->started = time(NULL);
    return audit_start(supervisor->log, supervisor->policy, supervisor->command, err);
}

static struct result run(struct supervisor *supervisor, struct error *err)
{
    supervisor->ruleset.socket = supervisor->namespace[NAMESPACE_NFTABLES];
    supervisor->ruleset.rate = supervisor->first.machine.network_rate;
    if (supervisor->launch->detach)
        TRY(detach_let_go(&supervisor->detachment, supervisor->id, err));
    secret_store_start_ttls(supervisor->secrets);
    TRY(identity_recall(supervisor, err));
    if (!supervisor->authority)
        TRY(authority_create(&supervisor->authority, err));
    TRY(identity_save(supervisor, err));
    TRY(gate_start(supervisor, err));
    TRY(refusals_watch(supervisor, err));
    TRY(ruleset_create(&supervisor->ruleset, supervisor->policy, &supervisor->stand_ins, err));
    /* Not sooner: a sidecar's rules would cut a connection that is older than they are. */
    TRY(shipping_start(&supervisor->shipping, &supervisor->config, supervisor->roots,
                       (const char *[]){audit_path(supervisor->log), NULL}, true, err));
    TRY(upkeep_start(supervisor, err));
    return supervisor_serve(supervisor, err);
}

static int run_and_record(struct supervisor *supervisor)
{
    struct error err;
    struct error unkept;
    struct error unrecorded;
    bool failed = result_failed(run(supervisor, &err));
    int status = failed ? (int)error_exit_status(&err) : supervisor->exit_status;

    gate_kill(supervisor);
    refusals_drain(supervisor);
    if (result_failed(secret_store_finish(supervisor->secrets, &unkept))) {
        if (failed)
            error_report(&err);
        err = unkept;
        failed = true;
        status = (int)error_exit_status(&err);
    }
    if (result_failed(audit_stop(supervisor->log, status, failed ? err.text : NULL, &unrecorded)) &&
        !failed) {
        err = unrecorded;
        failed = true;
    }
    audit_print_summary(supervisor->log);
    shipping_finish(&supervisor->shipping, SINKS_PATIENCE_MS);
    return failed ? error_report(&err) : status;
}

static void supervisor_free(struct supervisor *supervisor)
{
    struct error err;

    if (supervisor->secrets && result_failed(secret_store_finish(supervisor->secrets, &err)))
        error_report(&err);
    if (supervisor->launch->attendant.release)
        supervisor->launch->attendant.release(supervisor->launch->attendant.context);
    if (supervisor->launch->mode->release)
        supervisor->launch->mode->release(supervisor);
    detach_end(&supervisor->detachment);
    audit_close(MOVE(supervisor->log));
    identity_close(&supervisor->identity);
    control_close(supervisor);
    json_decref(supervisor->attachment);
    names_free(supervisor->names);
    wildcards_free(supervisor);
    if (supervisor->refusals)
        event_free(supervisor->refusals);
    if (supervisor->upkeep)
        event_free(supervisor->upkeep);
    if (supervisor->kill_timer)
        event_free(supervisor->kill_timer);
    if (supervisor->time_limit)
        event_free(supervisor->time_limit);
    if (supervisor->loop)
        event_base_free(supervisor->loop);
    own_addresses_free(&supervisor->own);
    stand_ins_free(&supervisor->stand_ins);
    fd_close(&supervisor->roots);
    authority_free(supervisor->authority);
    secret_store_free(supervisor->secrets);
    sandbox_free(&supervisor->reloaded);
    sandbox_free(&supervisor->first);
    host_config_free(&supervisor->config);
    arena_free(&supervisor->arena);
}

static void prepare_process(void)
{
    prepare_streams();
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    /* netd uses OpenSSL for no connection, so the system's settings for it do not apply. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

int launch_sandbox(const struct launch *launch)
{
    CLEANUP(supervisor_free)
    struct supervisor supervisor = {launch, .roots = -1, .gate.budgets = -1, .detachment = {-1, -1},
                                    .revision = 1};
    struct error err;

    memset(supervisor.namespace, -1, sizeof supervisor.namespace);
    prepare_process();
    if ((launch->detach && result_failed(detach_begin(&supervisor.detachment, &err))) ||
        result_failed(load(&supervisor, &err)) || result_failed(open_log(&supervisor, &err)))
        return error_report(&err);
    return run_and_record(&supervisor);
}
