
#include <openssl/crypto.h>
#include <signal.h>

#include "base/lockdown.h"
#include "base/paths.h"
#include "base/redaction.h"
#include "control/socket.h"
#include "supervisor/control.h"
#include "supervisor/environment.h"
#include "supervisor/secrets/minter.h"
#include "supervisor/secrets/redaction.h"
#include "supervisor/trust.h"
#include "vault/sources/source.h"

enum {
    SINKS_PATIENCE_MS = 5000,
};

static struct result choose_id(struct netd *netd, struct error *err)
{

    netd->id = netd->launch->id ? netd->launch->id : id_make(&netd->arena, netd->first.name);
    TEXTS_FOREACH (label, netd->launch->labels)
        if (!strchr(label, '=') || label[0] == '=')
            return error_usage(err, "write the label '%s' as KEY=VALUE", label);
    return id_check(netd->id, err);
}

/* A shell expands "$KEY" before keyweir starts, so a real value easily lands in the command. */
static void take_command(struct netd *netd)
{
    char **typed = netd->launch->command;

    TEXTS_FOREACH (word, typed[0] ? (const char **)typed : netd->first.command) {
        CLEANUP(buffer_free) struct buffer concealed = {0};
        bool has_value = leases_conceal(&netd->leases, span_of(word), &concealed);

        texts_add(&netd->arena, &netd->command, arena_string(&netd->arena, span_of(word)));
        if (has_value)
            memset((char *)word, '*', strlen(word)); /* for `ps` */
    }
}

/* Only once the link is prepared: a kept disk brings its own placeholders, and an entrypoint joins
 * the command. */
static void conceal_command(struct netd *netd)
{
    bool had_value = false;

    for (const char **word = netd->command; word && *word; word++) {
        const char *concealed = environment_conceal(netd, *word);

        if (netd->arena.failed || strcmp(concealed, *word) == 0)
            continue;
        explicit_bzero((char *)*word, strlen(*word));
        *word = concealed;
        had_value = true;
    }
    if (had_value)
        notice("the command held a secret's real value, and gets its placeholder instead");
}

/* Else a misspelt name would have the host's own secret used in place of the tenant's. */
static struct result check_given_values(struct netd *netd, struct error *err)
{
    TEXTS_FOREACH (variable, netd->launch->request.tenant ? environ : NULL) {
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)))
            continue;

        const char *name = variable + strlen(GIVEN_PREFIX);

        name = arena_printf(&netd->arena, "%.*s", (int)strcspn(name, "="), name);
        if (!netd_secret_spec(netd, name))
            return error_usage(err,
                               "'values' has %.64s, which is not among the sandbox's secrets; add "
                               "it there, or remove it",
                               name);
    }
    return RESULT_OK;
}

static struct result load_sandbox(struct netd *netd, struct error *err)
{
    TRY(sandbox_load(&netd->launch->request, &netd->config, &netd->first, err));
    netd->sandbox = &netd->first;
    netd->policy = netd->first.policy;
    TRY(check_given_values(netd, err));
    TRY(choose_id(netd, err));

    struct path real;

    if (netd->first.file && realpath(netd->first.file, real.text))
        netd->real_file = arena_printf(&netd->arena, "%s", real.text);
    netd_note_file(netd);
    return netd->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result load(struct netd *netd, struct error *err)
{
    const struct launch *launch = netd->launch;

    TRY(host_config_load(launch->config, &netd->config, err));
    memcpy(netd->stand_ins.ranges, netd->config.stand_ins, sizeof netd->stand_ins.ranges);
    netd->addresses = link_addresses_in(netd->config.stand_ins);
    if (launch->identity)
        TRY(memento_open(&netd->memento, launch->identity, err));

    /* Of two errors, the one in the user's own hands is the one to hear first. */
    struct error unmade;
    struct result made = launch->link->open(netd, &unmade);

    TRY(lockdown_hide_memory(err));
    if (launch->attendant.prepare)
        TRY(launch->attendant.prepare(launch->attendant.context, netd, err));
    TRY(load_sandbox(netd, err));
    TRY(netd_start_redaction(netd, err));
    TRY(sources_lease_all(&netd->first, &netd->leases, err));
    if (result_failed(made)) {
        *err = unmade;
        return made;
    }
    TRY(trust_load_roots(netd->config.ca_file, &netd->roots, err));
    if (!(netd->loop = event_base_new()) || !(netd->names = names_new(netd->loop, &netd->config)))
        return error_no_memory(err);
    TRY(minters_start(netd, err));
    take_command(netd);
    TRY(netd->arena.failed ? error_no_memory(err) : launch->link->prepare(netd, err));
    conceal_command(netd);
    return netd->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static void on_log_failed(const struct error *err, void *context)
{
    netd_abort(context, err);
}

static struct result open_log(struct netd *netd, struct error *err)
{
    TRY(control_open(netd, err));
    TRY(audit_open(&(struct audit_setup){netd->launch->audit, netd->first.name, netd->id,
                                         netd->launch->labels, &netd->config.audit,
                                         netd->launch->request.tenant, netd->loop, on_log_failed,
                                         netd},
                   &netd->log, err));
    netd->started = time(NULL);
    return audit_start(netd->log, netd->policy, netd->command, err);
}

static struct result run(struct netd *netd, struct error *err)
{
    netd->ruleset.socket = netd->namespace[NAMESPACE_NFTABLES];
    netd->ruleset.rate = netd->first.machine.network_rate;
    if (netd->launch->detach)
        TRY(detach_let_go(&netd->detachment, netd->id, err));
    for (struct lease *lease = netd->leases.first; lease; lease = lease->next)
        secret_start_ttl(netd, lease);
    TRY(memento_recall(netd, err));
    if (!netd->authority)
        TRY(authority_create(&netd->authority, err));
    TRY(memento_save(netd, err));
    TRY(gate_start(netd, err));
    TRY(refusals_watch(netd, err));
    TRY(ruleset_create(&netd->ruleset, netd->policy, &netd->stand_ins, err));
    /* Not sooner: a sidecar's rules would cut a connection that is older than they are. */
    TRY(shipping_start(&netd->shipping, &netd->config, netd->roots,
                       (const char *[]){audit_path(netd->log), NULL}, true, err));
    TRY(upkeep_start(netd, err));
    return netd_serve(netd, err);
}

static int run_and_record(struct netd *netd)
{
    struct error err;
    struct error unkept;
    struct error unrecorded;
    bool failed = result_failed(run(netd, &err));
    int status = failed ? (int)err.status : netd->exit_status;

    gate_kill(netd);
    refusals_drain(netd);
    if (result_failed(minters_finish(netd, &unkept))) {
        if (failed)
            error_report(&err);
        err = unkept;
        failed = true;
        status = (int)err.status;
    }
    if (result_failed(audit_stop(netd->log, status, failed ? err.text : NULL, &unrecorded)) &&
        !failed) {
        err = unrecorded;
        failed = true;
    }
    audit_print_summary(netd->log);
    shipping_finish(&netd->shipping, SINKS_PATIENCE_MS);
    return failed ? error_report(&err) : status;
}

static void netd_free(struct netd *netd)
{
    struct error err;

    if (result_failed(minters_finish(netd, &err)))
        error_report(&err);
    if (netd->launch->attendant.release)
        netd->launch->attendant.release(netd->launch->attendant.context);
    if (netd->launch->link->release)
        netd->launch->link->release(netd);
    detach_end(&netd->detachment);
    audit_close(MOVE(netd->log));
    memento_close(&netd->memento);
    control_close(netd);
    json_decref(netd->attachment);
    names_free(netd->names);
    wildcards_free(netd);
    if (netd->refusals)
        event_free(netd->refusals);
    if (netd->upkeep)
        event_free(netd->upkeep);
    if (netd->kill_timer)
        event_free(netd->kill_timer);
    if (netd->time_limit)
        event_free(netd->time_limit);
    if (netd->loop)
        event_base_free(netd->loop);
    own_addresses_free(&netd->own);
    stand_ins_free(&netd->stand_ins);
    fd_close(&netd->roots);
    authority_free(netd->authority);
    redaction_set(NULL, NULL);
    leases_free(&netd->leases);
    leases_free(&netd->undeclared_keys);
    sandbox_free(&netd->reloaded);
    sandbox_free(&netd->first);
    host_config_free(&netd->config);
    arena_free(&netd->arena);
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
    CLEANUP(netd_free)
    struct netd netd = {launch, .roots = -1, .gate.budgets = -1, .detachment = {-1, -1},
                        .revision = 1};
    struct error err;

    memset(netd.namespace, -1, sizeof netd.namespace);
    prepare_process();
    if ((launch->detach && result_failed(detach_begin(&netd.detachment, &err))) ||
        result_failed(load(&netd, &err)) || result_failed(open_log(&netd, &err)))
        return error_report(&err);
    return run_and_record(&netd);
}
