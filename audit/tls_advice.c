#include "audit/tls_advice.h"

#include "base/text.h"
#include "policy/rule.h"

enum {
    ADVICE_MAX = 20,
    REASON_MAX = 256,
};

static void add_host(struct buffer *out, const struct destination *destination)
{
    text_as_host(out, destination_host(destination).text);
    if (destination->port != PORT_HTTPS)
        buffer_printf(out, ":%u", destination->port);
}

static void describe(struct buffer *out, const struct tls_advice *advice)
{
    buffer_printf(out, "TLS to ");
    add_host(out, &advice->destination);
    buffer_printf(out, ": ");
    text_as_ascii(out, span_first(span_of(advice->reason), REASON_MAX));
    if (!advice->may_pass_through) {
        buffer_printf(out, "\n         'passthrough' cannot help while a secret, a limit on tokens "
                           "or a rule with methods or paths applies to this host");
        return;
    }
    buffer_printf(out,
                  "\n         to leave its TLS unopened, add under network:  passthrough: [\"");
    add_host(out, &advice->destination);
    buffer_printf(out, "\"]");
}

static void print_advice(void *text, void *context)
{
    (void)context;
    notice("%s", (const char *)text);
}

void tls_advice_add(struct table *given, const struct tls_advice *advice)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    describe(&text, advice);
    if (text.failed || given->count == ADVICE_MAX || table_get(given, buffer_span(&text)))
        return;

    char *kept = strdup(buffer_text(&text));

    if (kept && result_failed(table_put(given, buffer_span(&text), kept)))
        free(kept);
    print_advice(text.data, NULL);
}

void tls_advice_print(const struct table *given)
{
    table_each(given, print_advice, NULL);
}

void tls_advice_free(struct table *given)
{
    table_clear(given, free);
}
