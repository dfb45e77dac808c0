/* Gets the status of many sandboxes at once. */
#pragma once

#include "api/daemon/common/request.h"

struct surveyed_sandbox {
    TAILQ_ENTRY(surveyed_sandbox) link;
    const char *tenant;
    const char *id;
    bool has_answered;
    struct control_status status; /* zeros unless it has answered */
};

TAILQ_HEAD(surveyed_sandboxes, surveyed_sandbox);
typedef struct result survey_handler(struct daemon_request *request,
                                     const struct surveyed_sandboxes *sandboxes, struct error *err);

/* Gets the status of each running sandbox of `tenants`. */
MUST_USE struct result survey_start(struct daemon_request *request, const char *const *tenants,
                                    survey_handler *then, struct error *err);
