/* Alt-Svc would send clients to try QUIC, or another port, which is refused anyway. */
#include "tls-mitm/http/filter.h"

static enum step drop_alt_svc(struct stream *stream, struct head *head, void *state)
{
    (void)stream, (void)state;
    fields_remove(&head->fields, SPAN("alt-svc"));
    return STEP_DONE;
}

const struct filter filter_alt_svc = {.response = {drop_alt_svc}};
