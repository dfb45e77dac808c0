/* Removes Alt-Svc from replies. It would make clients try QUIC or another port, which the policy
 * refuses anyway. */
#include "tls-mitm/http/filter.h"

static enum filter_step drop_alt_svc(struct stream *stream, struct head *head, void *state)
{
    (void)stream, (void)state;
    fields_remove(&head->fields, SPAN("alt-svc"));
    return STEP_DONE;
}

const struct filter filter_alt_svc = {.response = {.head = drop_alt_svc}};
