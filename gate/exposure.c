/* Searches raw TCP and UDP traffic for real secret values, and records a finding for a match. */
#include "gate/exposure.h"

#include "vault/exposure.h"

bool raw_exposure_lets_pass(struct raw_exposure *exposure, struct connection *connection,
                            struct span bytes)
{
    struct gravest found = {0};

    if (!exposure_search_stream(&connection->proxy->leases, &exposure->history, bytes,
                                exposure_note_gravest, &found)) {
        connection_deny(connection, NULL, reason_of(REASON_GATE_NO_MEMORY));
        return false;
    }
    if (!found.lease || (exposure->has_finding && !found.is_stopped))
        return true;

    struct audit_event finding = connection_event(connection, EVENT_FINDING);

    exposure_describe(found, &finding);
    uplink_record(&connection->proxy->uplink, &finding);
    exposure->has_finding = true;
    if (found.is_stopped)
        connection_deny(connection, NULL, finding.reason);
    return !found.is_stopped;
}

void raw_exposure_free(struct raw_exposure *exposure)
{
    buffer_free(&exposure->history);
}
