/* Words the advice. */
#include "audit/tls_advice.h"

#include "base/redaction.h"
#include "base/text.h"
#include "policy/rule.h"

#define NEXT_LINE "\n         "

enum {
    REASON_MAX = 256,
    SHOWN_RULE_MAX = 120,
};

static void add_host(struct buffer *out, const struct destination *destination)
{
    text_as_host(out, destination_host(destination).text);
    if (destination->port != PORT_HTTPS)
        buffer_printf(out, ":%u", destination->port);
}

static void add_rule(struct buffer *out, const char *list, const struct rule *rule, const char *fix)
{
    buffer_printf(out, NEXT_LINE "  the rule '");
    text_as_ascii(out, span_first(span_of(rule_text(rule)), SHOWN_RULE_MAX));
    buffer_printf(out, "' under '%s': %s", list, fix);
}

static void add_causes(struct buffer *out, const struct inspection_causes *causes)
{
    buffer_printf(out, NEXT_LINE "'passthrough' cannot help while these need its TLS opened:");
    if (causes->secret && strchr(causes->secret, ':')) /* only a login's tokens have a colon */
        buffer_printf(out, NEXT_LINE "  a login: use a sandbox without 'logins' and 'agent'");
    else if (causes->secret)
        buffer_printf(out,
                      NEXT_LINE "  the secret '%s': remove it, or take this host from its 'hosts'",
                      causes->secret);
    if (causes->allow_rule)
        add_rule(out, "allow", causes->allow_rule,
                 "put plain hosts in its place, which allows every request to them");
    if (causes->block_rule)
        add_rule(out, "block", causes->block_rule, "remove it");
    if (causes->limits_tokens)
        buffer_printf(out, NEXT_LINE "  the limit on 'tokens': remove it");
    buffer_printf(
        out, NEXT_LINE
        "change them, and then list the host under 'passthrough'" NEXT_LINE
        "or keep them: a client that refused keyweir's certificate must trust $SSL_CERT_FILE");
}

void tls_advice_describe(struct buffer *out, const struct policy *policy,
                         const struct tls_advice *advice)
{
    struct inspection_causes causes = policy_inspection_causes(policy, &advice->destination);

    buffer_printf(out, "TLS to ");
    add_host(out, &advice->destination);
    buffer_printf(out, ": ");
    text_as_ascii(out, span_first(span_of(reason_text(advice->reason).text), REASON_MAX));
    if (causes.secret || causes.allow_rule || causes.block_rule || causes.limits_tokens) {
        add_causes(out, &causes);
    } else {
        buffer_printf(out,
                      NEXT_LINE "to leave its TLS unopened, add under network:  passthrough: [\"");
        add_host(out, &advice->destination);
        buffer_printf(out, "\"]");
    }
    if (!out->failed)
        redact_in_place((char *)buffer_text(out));
}
