/* Reads `agent`, and adds to a sandbox what its agent needs. */
#pragma once

#include "policy/files/sandboxfile.h"
#include "policy/files/values.h"

/* Finds the agent that `text` names, as NAME or NAME@VERSION. */
MUST_USE struct result agent_find(struct reader *reader, const char *text,
                                  struct agent_spec *agent);

/* For `keyweir agent`: sets `sandbox->node` to the file's sandbox that is to run the agent. */
MUST_USE struct result agent_choose_sandbox(const struct sandboxfile *file, const char *wanted,
                                            struct sandbox *sandbox, struct error *err);

/* Call the rest in this order. They do nothing for a sandbox without an agent. */

/* Sets `sandbox->agent`. */
MUST_USE struct result read_agent(const struct sandbox_request *request,
                                  const struct sandboxfile *file, struct reader *reader,
                                  struct sandbox *sandbox);
/* After the sandbox's own rules and secrets. */
MUST_USE struct result add_agent_policy(struct reader *reader, const struct host_config *config,
                                        struct sandbox *sandbox);

/* agent_machine.c */

/* After the file's keys, and before the options. Fills in what the file has not set. */
MUST_USE struct result add_agent_machine(const struct sandbox_request *request,
                                         struct reader *reader, const struct host_config *config,
                                         struct sandbox *sandbox);
/* After the options. Makes the project a volume, unless it is in one. */
MUST_USE struct result add_agent_workspace(const struct sandbox_request *request,
                                           struct reader *reader, struct sandbox *sandbox);

/* agent.c: last, since its arguments may name the project's folder. */
void add_agent_command(const struct sandbox_request *request, struct sandbox *sandbox);
