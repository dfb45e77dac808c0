/* Starts netd for the supervisor, and acts on what netd reports. */
#include "supervisor/supervisor_private.h"

static void on_failed(void *supervisor, const struct error *why)
{
    supervisor_abort(supervisor, why);
}

static void on_data_lost(void *supervisor, const struct error *why)
{
    supervisor_lose_data(supervisor, why);
}

static void on_message(void *supervisor, const char *text)
{
    supervisor_notice(supervisor, text);
}

/* It is shown at once, since the client's own error does not mention keyweir. */
static void on_tls_advice(void *context, const char *text)
{
    struct supervisor *supervisor = context;

    if (tls_advice_add(&supervisor->tls_advice, text) && !run_state_is_over(supervisor->state))
        supervisor_notice(supervisor, text);
    supervisor_advise_on_tls(supervisor, text);
}

/* Once the sandbox has ended, nothing can be lifted, and the closing summary follows. */
static void on_refused(void *context, const struct refusal *refusal)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct supervisor *supervisor = context;
    const struct mode *mode = supervisor->mode;

    if (!refusals_add(&supervisor->refusals, supervisor->spec, refusal) || mode->has_fixed_policy ||
        run_state_is_over(supervisor->state))
        return;
    refusal_reader_take(&supervisor->refusal_reader, supervisor->spec, refusal, &text);
    if (text.len)
        console_passing_notice(supervisor->console, buffer_text(&text));
    if (mode->show_refusal)
        mode->show_refusal(supervisor->mode_state, refusal);
}

static void on_gate_draining(void *supervisor)
{
    supervisor_extend_gate_stop(supervisor);
}

static struct result on_gate_starting(void *supervisor, int *logins, struct error *err)
{
    return logins_connect(supervisor_logins(supervisor), supervisor_netd(supervisor), logins, err);
}

static void on_gate_lost(void *supervisor)
{
    secret_store_cancel_refreshes(supervisor_secrets(supervisor));
}

static struct result on_secret_due(void *supervisor, const char *name, uint32_t request)
{
    return secret_store_refresh(supervisor_secrets(supervisor), name, request);
}

static void on_secret_misused(void *supervisor, const char *name, enum misuse_action action)
{
    secret_store_misused(supervisor_secrets(supervisor), name, action);
}

struct result supervisor_open_log(struct supervisor *supervisor, struct error *err)
{
    static const struct netd_hooks hooks = {
        .failed = on_failed,
        .data_lost = on_data_lost,
        .message = on_message,
        .tls_advice = on_tls_advice,
        .refused = on_refused,
        .gate_draining = on_gate_draining,
        .gate_starting = on_gate_starting,
        .gate_lost = on_gate_lost,
        .secret_due = on_secret_due,
        .secret_misused = on_secret_misused,
    };
    const struct spec *spec = supervisor->spec;
    const struct netd_log_setup setup = {
        .loop = supervisor->loop,
        .sandbox = spec->sandbox->name,
        .run = spec->id,
        .owner = {.tenant = spec->launch->request.tenant, .labels = spec->labels},
        .file = spec->launch->audit,
        .config = &spec->config->audit,
        .hooks = &hooks,
        .context = supervisor,
    };

    return netd_client_new(&setup, &supervisor->netd, err);
}

struct result supervisor_start_netd(struct supervisor *supervisor, struct error *err)
{
    const struct netd_start start = {
        .namespace = supervisor->link.namespace,
        .shares_namespace = supervisor->mode->shares_namespace,
        .redirects = supervisor->link.redirects,
        .search_list = supervisor->link.search_list,
        .identity_file = supervisor->identity.file,
        .names = supervisor->identity.names,
        .reused_names = supervisor->identity.reused,
        .policy = supervisor->spec->policy,
        .command = supervisor->command,
    };

    supervisor->refusals.search_list.domains = supervisor->link.search_list;
    return netd_start(supervisor->netd, &start, err);
}

struct result supervisor_open_network(struct supervisor *supervisor, struct error *err)
{
    const struct netd_network network = {
        .policy = supervisor->spec->policy,
        .config = supervisor->spec->config,
        .rate = supervisor->spec->sandbox->machine.network_rate,
        .leases = secret_store_leases(supervisor->secrets),
        .undeclared_keys = secret_store_undeclared_keys(supervisor->secrets),
        .authority = supervisor->authority,
        .roots = supervisor->roots,
    };

    return netd_open_network(supervisor->netd, &network, err);
}

struct netd_client *supervisor_netd(const struct supervisor *supervisor)
{
    return supervisor->netd;
}

struct result supervisor_link_is_up(struct supervisor *supervisor, struct error *err)
{
    return netd_set_link(supervisor->netd, supervisor->link.addresses.lacks_ipv6, err);
}
