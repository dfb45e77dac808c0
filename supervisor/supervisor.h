/* The supervisor owns one run: its spec, its state, its children and its console. Modes and
 * request handlers reach it only through these functions. */
#pragma once

#include "base/child.h"
#include "console/console.h"
#include "control/status.h"
#include "ipc/stand_ins.h"
#include "supervisor/home_files.h"
#include "supervisor/identity.h"
#include "supervisor/kernel/namespace.h"
#include "supervisor/kernel/routes.h"
#include "supervisor/mode.h"
#include "supervisor/network/netd_client.h"
#include "supervisor/secrets/store.h"
#include "supervisor/spec.h"
#include "supervisor/state.h"
#include "vault/authority.h"

struct supervisor;

/* The network between the sandbox and the gate. The mode sets it up, in `open` and `prepare`. */
struct sandbox_link {
    struct link_addresses addresses;
    int namespace[NAMESPACE_FD_COUNT];
    const uint16_t *redirects; /* a sidecar's: the port of each of the gate's listeners */
    const char *search_list;   /* a sidecar's: the domains in its workload's resolv.conf */
};

/* launch.c */
/* Runs one sandbox, and returns the exit status. `handle_request` serves the control socket, and
 * gets the supervisor as its context. */
int supervisor_run(const struct launch *launch, control_handler *handle_request);

/* supervisor.c */
/* Valid until the policy is replaced; spec.h says which of its fields last longer. */
const struct spec *supervisor_spec(const struct supervisor *supervisor);
/* Once the mode is prepared. It has placeholders in place of real values. */
const char *const *supervisor_command(const struct supervisor *supervisor);
struct event_base *supervisor_loop(const struct supervisor *supervisor);
/* NULL if the mode runs no command. */
const struct console *supervisor_console(const struct supervisor *supervisor);
struct sandbox_link *supervisor_link(struct supervisor *supervisor);
/* A mode may open it, if the user named none, and may add keys to its `kept`. */
struct identity *supervisor_identity(struct supervisor *supervisor);
/* Add to them before the mode's `start`. */
struct home_files *supervisor_home_files(struct supervisor *supervisor);
/* The CA that signs the gate's certificates. It exists by the time of the mode's `start`. */
const struct authority *supervisor_authority(const struct supervisor *supervisor);
/* A memfd with the system's root certificates and those of upstream.ca_file, in PEM. */
int supervisor_roots(const struct supervisor *supervisor);
time_t supervisor_start_time(const struct supervisor *supervisor);
/* For what must last until the run ends. */
struct arena *supervisor_arena(struct supervisor *supervisor);
/* Tells the caller of `--detach` that the sandbox has started. Does nothing a second time, or for a
 * sandbox that is not detached. */
void supervisor_announce(struct supervisor *supervisor, const char *line);
/* The command has asked its terminal for single keys, or for no echo. */
void supervisor_want_keys(struct supervisor *supervisor);
/* A guest's command has put its terminal into raw mode, or out of it. */
void supervisor_note_raw_mode(struct supervisor *supervisor, bool is_raw);
const struct refusals *supervisor_refusals(const struct supervisor *supervisor);
/* Each goes to the mode's hook of that name, if it has one. */
void supervisor_describe_mode(struct supervisor *supervisor, struct control_status *status);
void supervisor_advise_on_tls(struct supervisor *supervisor, const char *text);
MUST_USE struct result supervisor_exec(struct supervisor *supervisor, struct control_caller *caller,
                                       struct control_request *request, struct error *err);
MUST_USE struct result supervisor_copy(struct supervisor *supervisor, struct control_caller *caller,
                                       struct control_request *request, struct error *err);
/* As notice(), also while the user's terminal is raw. */
void supervisor_notice(const struct supervisor *supervisor, const char *text);
/* A notice of the closing summary, which `keyweir stop` shows too. */
void supervisor_closing_notice(const struct supervisor *supervisor, const char *text);
/* Shows the caller of a detached sandbox the notices so far. Call it before the sandbox can write.
 */
void supervisor_show_start_notices(struct supervisor *supervisor);

/* signals.c */
/* The sandbox's command has been stopped by a signal, as by Ctrl-Z. Stops this process with it, and
 * returns once both go on. */
void supervisor_suspend(struct supervisor *supervisor);

/* lifecycle.c */
enum run_state supervisor_state(const struct supervisor *supervisor);
/* Takes over the process that stands for the sandbox. SIGKILL must end the whole sandbox. */
MUST_USE struct result supervisor_adopt(struct supervisor *supervisor, struct child *process,
                                        struct error *err);
/* To that process. Does nothing once it has ended. */
void supervisor_signal_process(struct supervisor *supervisor, int number);
/* Asks the sandbox to end, and kills it if it does not. */
void supervisor_stop(struct supervisor *supervisor);
/* For another runner's sandbox, whose end only the mode can see. */
void supervisor_sandbox_ended(struct supervisor *supervisor);
/* Makes `why` the run's outcome, unless the run has failed already. The sandbox goes on. */
void supervisor_fail(struct supervisor *supervisor, const struct error *why);
bool supervisor_has_failed(const struct supervisor *supervisor);
/* As supervisor_fail(), and this also outranks a time limit. */
void supervisor_lose_data(struct supervisor *supervisor, const struct error *why);
/* As supervisor_fail(), and this also cuts the sandbox off and kills it. */
void supervisor_abort(struct supervisor *supervisor, const struct error *why);
/* Stops the sandbox with the status 124. */
void supervisor_time_out(struct supervisor *supervisor, enum finding_kind kind, uint32_t seconds);
/* Tells the log and the user that the sandbox has hit a limit of its machine's. */
void supervisor_limit_hit(struct supervisor *supervisor, enum finding_kind kind,
                          struct reason reason);
/* Writes the records so far. After a failure nothing may be let out. */
bool supervisor_flush(struct supervisor *supervisor);

/* netd_hooks.c */
struct netd_client *supervisor_netd(const struct supervisor *supervisor);
/* A mode calls it once the link has its addresses, and before the sandbox can use it. */
MUST_USE struct result supervisor_link_is_up(struct supervisor *supervisor, struct error *err);

/* reload.c: on success, the gate is still to be told. `warning` becomes a text or NULL. */
MUST_USE struct result supervisor_reload(struct supervisor *supervisor, const char **warning,
                                         struct error *err);
/* The same for a change of the lent secrets, with the file as it was last read. */
MUST_USE struct result supervisor_rebind(struct supervisor *supervisor, struct error *err);
/* The same with another text in the file's place. */
MUST_USE struct result supervisor_replace(struct supervisor *supervisor, struct span content,
                                          struct error *err);
/* The same with a revision that is ready. Takes over `next`, even after a failure. */
MUST_USE struct result supervisor_use_spec(struct supervisor *supervisor, const struct spec *next,
                                           struct error *err);
/* Records that the policy stays as it is, and why. */
void supervisor_record_refusal(struct supervisor *supervisor, const struct error *refusal);

/* login_hooks.c: NULL if the sandbox has no logins. */
struct logins *supervisor_logins(const struct supervisor *supervisor);

/* secret_changes.c */
struct secret_store *supervisor_secrets(const struct supervisor *supervisor);
/* For masking. Only the store changes them. */
const struct leases *supervisor_leases(const struct supervisor *supervisor);
