/* What the control socket may ask of a microVM. Another kind of sandbox refuses. */
#pragma once

#include "control/server.h"
#include "supervisor/supervisor.h"

MUST_USE struct result tasks_exec(struct supervisor *supervisor, struct control_caller *caller,
                                  struct control_request *request, struct error *err);
MUST_USE struct result tasks_copy(struct supervisor *supervisor, struct control_caller *caller,
                                  struct control_request *request, struct error *err);

/* To each running `exec` that has not had this text. Other kinds of sandbox have none. */
void tasks_advise_on_tls(struct supervisor *supervisor, const char *text);

/* In seconds; 0 if there is none. */
uint32_t idle_timeout_of(const struct supervisor *supervisor);
