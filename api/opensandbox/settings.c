/* Reads and checks OpenSandbox's variables. docs/opensandbox.md lists them. */
#include "api/opensandbox/settings.h"

#include "api/listen.h"
#include "policy/compat/opensandbox.h"

#define LISTEN_DEFAULT ":18080"

enum {
    RULES_MAX_DEFAULT = 4096
};

/* NULL if the variable is unset or empty. */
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

static void warn_of_unsupported(void)
{
    static const char *const names[] = {
        SETTING_PREFIX "BLOCK_DOH_443",          SETTING_PREFIX "DOH_BLOCKLIST",
        SETTING_PREFIX "NAMESERVER_EXEMPT",      SETTING_PREFIX "MITMPROXY_EXTRA_PORTS",
        SETTING_PREFIX "MITMPROXY_SCRIPT",       SETTING_PREFIX "MITMPROXY_UPSTREAM_TRUST_DIR",
        SETTING_PREFIX "MITMPROXY_SSL_INSECURE", SETTING_PREFIX "DENY_WEBHOOK",
        SETTING_PREFIX "DNS_UPSTREAM_TIMEOUT",   NULL};

    TEXTS_FOREACH (name, names)
        if (setting(name))
            notice("%s has no effect; docs/opensandbox.md says what takes its place", name);
}

static struct result read_token(struct sha256 *hash, struct error *err)
{
    char *token = setting(SETTING_PREFIX "TOKEN");

    if (!token)
        return error_usage(
            err, "the workload can reach this API too, so it needs a token; set " SETTING_PREFIX
                 "TOKEN");
    *hash = sha256_of(span_of(token));
    explicit_bzero(token, strlen(token));
    return RESULT_OK;
}

static struct result read_rules_max(uint64_t *max, struct error *err)
{
    const char *text = setting(SETTING_PREFIX "MAX_RULES");

    *max = RULES_MAX_DEFAULT;
    if (text && !span_to_number(span_of(text), UINT32_MAX, max))
        return error_usage(err, SETTING_PREFIX "MAX_RULES must be a number");
    if (*max == 0 || *max > OPENSANDBOX_RULES_MAX)
        *max = OPENSANDBOX_RULES_MAX;
    return RESULT_OK;
}

static struct result read_resolvers(struct egress_settings *settings, struct arena *arena,
                                    struct error *err)
{
    for (struct span rest = span_of(setting(SETTING_PREFIX "DNS_UPSTREAM")); rest.len;) {
        struct span text = span_trim(span_split(&rest, ','));
        struct endpoint endpoint;

        if (settings->resolver_count == RESOLVERS_MAX || !endpoint_parse(text, PORT_DNS, &endpoint))
            return error_usage(
                err, "write " SETTING_PREFIX "DNS_UPSTREAM as up to %d of IP[:PORT], with commas",
                RESOLVERS_MAX);
        settings->resolvers[settings->resolver_count++] = (struct control_resolver){
            .address = arena_printf(arena, "%s", address_text(endpoint.address).text),
            .port = endpoint.port};
    }
    return RESULT_OK;
}

struct result egress_settings_read(struct egress_settings *settings, struct arena *arena,
                                   struct error *err)
{
    const char *address = setting(SETTING_PREFIX "HTTP_ADDR");
    const char *rules = setting(SETTING_PREFIX "RULES");
    const char *id = setting(SETTING_PREFIX "SANDBOX_ID");

    *settings = (struct egress_settings){
        .listen = address ? address : LISTEN_DEFAULT,
        .first_rules = rules ? rules : "",
        .policy_file = setting(SETTING_PREFIX "POLICY_FILE"),
        .writes_ca_file = is_on(SETTING_PREFIX "MITMPROXY_TRANSPARENT"),
        .requires_tls = is_on(SETTING_PREFIX "CREDENTIAL_VAULT_REQUIRE_TLS"),
        .trusted_proxies = setting(SETTING_PREFIX "CREDENTIAL_VAULT_TRUSTED_PROXY_CIDRS"),
    };
    TRY(read_token(&settings->token_hash, err));
    TRY(read_rules_max(&settings->rules_max, err));
    warn_of_unsupported();
    TRY(read_resolvers(settings, arena, err));
    if (id)
        texts_add(arena, &settings->labels, arena_printf(arena, "sandbox_id=%s", id));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
