/* The inside of the supervisor, for the files of this folder alone. */
#pragma once

#include "policy/files/writers.h"
#include "supervisor/detach.h"
#include "supervisor/logins/logins.h"
#include "supervisor/outcome.h"
#include "supervisor/refusals.h"
#include "supervisor/shipping.h"
#include "supervisor/supervisor.h"
#include "supervisor/tls_advice.h"

struct supervisor {
    const struct launch *launch;
    const struct mode *mode;
    struct arena arena;
    const struct spec *spec;       /* the latest revision */
    const struct spec *first_spec; /* which the later revisions borrow from */
    const char *const *command;
    time_t started;
    struct secret_store *secrets;
    struct logins *logins; /* or NULL */
    struct authority *authority;
    struct identity identity;
    struct home_files home_files;
    int roots; /* a memfd with the system's and upstream.ca_file, in PEM */
    struct sandbox_link link;

    struct event_base *loop;
    struct netd_client *netd;
    unsigned gate_drained_s;
    struct shipping shipping;
    struct control_server *control;
    struct controller *controller; /* or NULL */
    struct console *console;
    struct table tls_advice;
    struct refusals refusals;
    struct refusal_reader refusal_reader; /* for standard error */
    struct ports *ports;                  /* NULL if the mode forwards none */
    struct event *state_timer;            /* limits the time in the current state */
    struct gate_ack gate_stopped;
    bool is_suspend_due;
    struct event *time_limit;
    struct detachment detachment;
    struct writer writer;
    void *mode_state;     /* only the mode knows its type */
    struct child process; /* stands for the sandbox, unless that is another runner's */

    enum run_state state;
    struct run_outcome outcome;
    bool is_released;
};

/* serve.c */
/* Runs the loop until the sandbox has ended and the gate has written its last records. A failure
 * is left in the run's outcome. */
void supervisor_serve(struct supervisor *supervisor);

/* signals.c */
/* NULL without memory. */
struct signal_watch *signal_watch_new(struct supervisor *supervisor);
void signal_watch_free(struct signal_watch *watch);

/* lifecycle.c */
/* Moves to the next state and acts on it. Returns false if this state does not take the event. */
bool lifecycle_advance(struct supervisor *supervisor, enum run_event event);
MUST_USE struct result lifecycle_start_timers(struct supervisor *supervisor, struct error *err);
/* The gate needs longer to stop. */
void supervisor_extend_gate_stop(struct supervisor *supervisor);

/* netd_hooks.c: the three steps of netd's start, in this order. */
MUST_USE struct result supervisor_open_log(struct supervisor *supervisor, struct error *err);
MUST_USE struct result supervisor_start_netd(struct supervisor *supervisor, struct error *err);
MUST_USE struct result supervisor_open_network(struct supervisor *supervisor, struct error *err);

/* login_hooks.c */
MUST_USE struct result supervisor_open_logins(struct supervisor *supervisor, struct error *err);

/* secret_changes.c */
MUST_USE struct result supervisor_open_secrets(struct supervisor *supervisor, struct error *err);

/* agent_start.c, in this order. */
/* Refuses an agent that could not work, before anything is installed for it. */
MUST_USE struct result supervisor_check_agent(const struct supervisor *supervisor,
                                              struct error *err);
/* Gives each secret the placeholder that it has in every run of this project. */
MUST_USE struct result supervisor_settle_placeholders(struct supervisor *supervisor,
                                                      struct error *err);
/* Lists the files for the agent's home folder. */
MUST_USE struct result supervisor_furnish_agent(struct supervisor *supervisor, struct error *err);
void supervisor_advise_on_resuming(const struct supervisor *supervisor);
