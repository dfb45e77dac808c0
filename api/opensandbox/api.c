/* The API's settings, which come from OpenSandbox's variables, and its start and end. */
#include "api/opensandbox/api.h"

#include "api/listen.h"
#include "api/opensandbox/egress.h"
#include "base/file.h"
#include "policy/compat/opensandbox.h"

#define PREFIX "OPENSANDBOX_EGRESS_"
#define CA_FOLDER "/opt/opensandbox"
#define CA_FILE CA_FOLDER "/mitmproxy-ca-cert.pem"
#define STANDING_FOLDER "/var/egress/rules"

enum {
    RULES_MAX_DEFAULT = 4096,
    REREAD_EVERY_S = 60,
};

/* NULL if it is unset or empty. */
static char *setting(const char *name)
{
    char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool is_on(const char *name)
{
    static const char *const words[] = {"1", "true", "yes", "y", "on", NULL};

    return texts_contain_nocase(words, span_trim(span_of(setting(name))));
}

static struct result parse_policy(const char *source, struct span text, json_t **policy,
                                  struct error *err)
{
    json_auto_t *given = NULL;

    if ((text.len && result_failed(json_body_parse(text, &given, err))) ||
        result_failed(opensandbox_read_policy(given, policy, err)))
        return error_usage(err, "%s: %s", source, err->text);
    return RESULT_OK;
}

/* The policy that was live before a restart holds, unless the operator has given other rules. */
static struct result load_policy(struct egress *egress, struct error *err)
{
    const json_t *kept = json_object_get(egress->supervisor->identity.kept, KEPT_POLICY);
    CLEANUP(buffer_free) struct buffer text = {0};
    json_t **policy = &egress->state.policy;

    if (egress->policy_file && access(egress->policy_file, F_OK) == 0) {
        if (!result_failed(file_read(egress->policy_file, 4 * (size_t)JSON_BODY_MAX, &text, err)) &&
            text.len &&
            !result_failed(parse_policy(egress->policy_file, buffer_span(&text), policy, err)))
            return RESULT_OK;
        notice("%s holds no policy, and is passed over", egress->policy_file);
    }
    if (kept && span_is(span_of(json_field_text(kept, "first")), egress->first_rules))
        return opensandbox_read_policy(json_field(kept, "live"), policy, err);
    return parse_policy(PREFIX "RULES", span_of(egress->first_rules), policy, err);
}

static struct result read_standing_file(const char *path, const char *action, json_t *rules,
                                        struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (access(path, F_OK) < 0)
        return RESULT_OK;
    TRY(file_read(path, JSON_BODY_MAX, &text, err));

    struct span rest = buffer_span(&text);

    for (rest = span_after(rest, span_starts_with(rest, SPAN("\xef\xbb\xbf")) ? 3 : 0); rest.len;) {
        struct span line = span_split(&rest, '\n');

        line = span_split(&line, '\r');
        line = span_trim(span_split(&line, '#'));
        if (line.len &&
            (span_find(line, SPAN("\0")) ||
             json_array_append_new(rules, json_pack("{s:s, s:s%}", "action", action, "target",
                                                    line.data, line.len)) < 0))
            return error_usage(err, "%s is not UTF-8; save it as that", path);
    }
    return RESULT_OK;
}

static struct result read_standing(json_t **rules, struct error *err)
{
    *rules = json_array();
    TRY(read_standing_file(STANDING_FOLDER "/deny.always", "deny", *rules, err));
    return read_standing_file(STANDING_FOLDER "/allow.always", "allow", *rules, err);
}

static void on_reread(evutil_socket_t fd, short what, void *context)
{
    struct egress *egress = context;
    struct egress_state next = egress->state;
    json_auto_t *rules = NULL;
    struct error err;
    struct result read = read_standing(&rules, &err);

    (void)fd, (void)what;
    next.standing = rules;
    if (!result_failed(read) && json_equal(rules, egress->state.standing))
        return;
    if (result_failed(read) || result_failed(egress_switch(egress, next, &err)))
        notice("the rules in " STANDING_FOLDER " stay as they were: %s", err.text);
    else
        netd_send_policy(supervisor_netd(egress->supervisor), &egress->reread);
}

static void on_reread_obeyed(void *context)
{
    (void)context;
    notice("the changed rules in " STANDING_FOLDER " are in force");
}

static struct result choose_resolvers(struct host_config *config, struct error *err)
{
    struct span rest = span_of(setting(PREFIX "DNS_UPSTREAM"));

    if (rest.len == 0)
        return RESULT_OK;
    config->upstream.dns_lacks_short_names = false;
    for (config->upstream.dns_count = 0; rest.len; config->upstream.dns_count++)
        if (config->upstream.dns_count == RESOLVERS_MAX ||
            !endpoint_parse(span_trim(span_split(&rest, ',')), PORT_DNS,
                            &config->upstream.dns[config->upstream.dns_count]))
            return error_usage(err,
                               "write " PREFIX "DNS_UPSTREAM as up to %d of IP[:PORT], with commas",
                               RESOLVERS_MAX);
    return RESULT_OK;
}

static struct result prepare(void *context, struct supervisor *supervisor,
                             struct host_config *config, struct error *err)
{
    struct egress *egress = context;

    egress->supervisor = supervisor;
    if (is_on(PREFIX "MITMPROXY_TRANSPARENT"))
        unlink(CA_FILE);
    TRY(choose_resolvers(config, err));
    TRY(load_policy(egress, err));
    TRY(read_standing(&egress->state.standing, err));
    return listen_on_tcp(egress->listen, &egress->front.listener, err);
}

static struct result start(void *context, struct error *err)
{
    struct egress *egress = context;
    CLEANUP(buffer_free) struct buffer certificate = {0};

    if (is_on(PREFIX "MITMPROXY_TRANSPARENT")) {
        authority_add_certificate(egress->supervisor->authority, &certificate);
        TRY(folder_make(CA_FOLDER, 0755, err));
        TRY(file_replace(CA_FILE, buffer_span(&certificate), 0644, err));
    }
    TRY(egress_save(egress, egress->state.policy, err));
    egress->reread.done = on_reread_obeyed;
    egress->rereading =
        event_new(supervisor_loop(egress->supervisor), -1, EV_PERSIST, on_reread, egress);
    if (!egress->rereading ||
        event_add(egress->rereading, &(struct timeval){REREAD_EVERY_S, 0}) < 0)
        return error_no_memory(err);
    return front_start(egress, err);
}

static void release(void *context)
{
    struct egress *egress = context;

    front_stop(egress);
    fd_close(&egress->front.listener);
    gate_ack_cancel(&egress->reread);
    if (egress->rereading)
        event_free(egress->rereading);
    egress_state_free(&egress->state);
    arena_free(&egress->arena);
}

static void warn_of_unsupported(void)
{
    static const char *const names[] = {
        PREFIX "BLOCK_DOH_443",          PREFIX "DOH_BLOCKLIST",
        PREFIX "NAMESERVER_EXEMPT",      PREFIX "MITMPROXY_EXTRA_PORTS",
        PREFIX "MITMPROXY_SCRIPT",       PREFIX "MITMPROXY_UPSTREAM_TRUST_DIR",
        PREFIX "MITMPROXY_SSL_INSECURE", PREFIX "DENY_WEBHOOK",
        PREFIX "DNS_UPSTREAM_TIMEOUT",   NULL};

    TEXTS_FOREACH (name, names)
        if (setting(name))
            notice("%s has no effect; docs/opensandbox.md says what takes its place", name);
}

struct result opensandbox_attend(const char *listen, struct launch *launch, struct error *err)
{
    static struct egress egress = {.rules_max = RULES_MAX_DEFAULT, .front.listener = -1};
    const char *address = setting(PREFIX "HTTP_ADDR");
    const char *rules = setting(PREFIX "RULES");
    const char *max = setting(PREFIX "MAX_RULES");
    const char *id = setting(PREFIX "SANDBOX_ID");
    char *token = setting(PREFIX "TOKEN");
    const char **labels = NULL;

    if (!listen && !address && !rules && !token)
        return RESULT_OK;
    if (!token)
        return error_usage(
            err, "the workload can reach this API too, so it needs a token; set " PREFIX "TOKEN");
    if (max && !span_to_number(span_of(max), UINT32_MAX, &egress.rules_max))
        return error_usage(err, PREFIX "MAX_RULES must be a number");
    if (egress.rules_max == 0 || egress.rules_max > OPENSANDBOX_RULES_MAX)
        egress.rules_max = OPENSANDBOX_RULES_MAX;
    SHA256((const uint8_t *)token, strlen(token), egress.token);
    explicit_bzero(token, strlen(token));
    egress.listen = listen ? listen : address ? address : ":18080";
    egress.first_rules = rules ? rules : "";
    egress.policy_file = setting(PREFIX "POLICY_FILE");
    egress.is_trusted = is_on(PREFIX "MITMPROXY_TRANSPARENT") || launch->export;
    egress.requires_tls = is_on(PREFIX "CREDENTIAL_VAULT_REQUIRE_TLS");
    egress.trusted_proxies = setting(PREFIX "CREDENTIAL_VAULT_TRUSTED_PROXY_CIDRS");
    warn_of_unsupported();
    if (id)
        texts_add(&egress.arena, &labels, arena_printf(&egress.arena, "sandbox_id=%s", id));
    TEXTS_FOREACH (label, launch->labels)
        texts_add(&egress.arena, &labels, label);
    launch->labels = labels;
    launch->attendant = (struct attendant){prepare, start, release, &egress};
    launch->request.amend = egress_amend;
    launch->request.context = &egress;
    launch->request.may_lack_file = true;
    return RESULT_OK;
}
