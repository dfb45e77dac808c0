/* Keeps each text once. */
#include "supervisor/tls_advice.h"

#include "base/cleanup.h"
#include "base/error.h"

enum {
    ADVICE_MAX = 20
};

static void print_advice(void *text, void *context)
{
    (void)context;
    notice("%s", (const char *)text);
}

bool tls_advice_add(struct table *given, const char *text)
{
    if (given->count == ADVICE_MAX || table_get(given, span_of(text)))
        return false;

    char *kept = strdup(text);

    if (kept && result_failed(table_put(given, span_of(text), kept)))
        free(kept);
    return true;
}

void tls_advice_print(const struct table *given)
{
    table_each(given, print_advice, NULL);
}

void tls_advice_free(struct table *given)
{
    table_clear(given, free);
}
