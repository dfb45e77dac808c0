/* A mode is one way to put a sandbox behind the gate: `run`, `wrap`, `attach` or `sidecar`. Each is
 * a folder in modes/ that fills in this table. The supervisor asks a mode's traits and hooks, and
 * never which mode it has. */
#pragma once

#include "console/console.h"
#include "control/server.h"
#include "control/status.h"
#include "ipc/refusal.h"
#include "supervisor/ports.h"
#include "supervisor/spec.h"

struct supervisor;

/* As control_handler in control/server.h. */
typedef struct result mode_request_hook(void *state, struct control_caller *caller,
                                        struct control_request *request, struct error *err);

/* `open`, `prepare`, `start` and `release` are required, and `signal` too unless the mode is
 * foreign. `state` is the mode's own struct, which `prepare` has made. */
struct mode {
    const char *name;

    /* Traits. */

    /* The sandbox is another runner's, so keyweir has neither its process nor its streams. */
    bool is_foreign;
    /* The command runs in a microVM, which makes its own terminal and mounts the `volumes`. */
    bool has_guest;
    /* The command sees the host's files, and could point a link at another Sandboxfile. */
    bool shares_host_files;
    /* keyweir runs in the sandbox's own namespaces, so netd and the gate cannot get an empty root.
     */
    bool shares_namespace;
    /* What the run makes is cached under its rules, so nothing may be added to them. */
    bool has_fixed_policy;

    /* The start, in this order. */

    /* Makes the gate's namespace, or readies this process for working in its own. The spec does
     * not exist yet. */
    struct result (*open)(struct supervisor *supervisor, struct error *err);
    /* The last chance to add to what the spec is resolved from. */
    void (*configure)(struct spec_draft *draft);
    /* Does what may take long or may refuse the request, before anything runs. Once this has set
     * `state`, `release` is called, even if this fails. */
    struct result (*prepare)(struct supervisor *supervisor, void **state, struct error *err);
    /* Returns the command to run in place of the given one. A failure marks the arena. */
    const char *const *(*complete_command)(void *state, const char *const *given,
                                           struct arena *arena);
    /* The gate works by now. Starts the sandbox and gives its process to supervisor_adopt(). A
     * foreign mode gets no `streams`, and only connects the sandbox. */
    struct result (*start)(void *state, const struct console_streams *streams, struct error *err);

    /* While the sandbox runs. */

    /* Sends a signal to the sandbox's command. */
    void (*signal)(void *state, int number);
    /* Fills in the fields that only this mode has. */
    void (*describe)(void *state, struct control_status *status);
    /* `keyweir exec` and `keyweir cp`. A mode without these hooks refuses both. */
    mode_request_hook *exec;
    mode_request_hook *copy;
    /* Carries a connection from the host to `port` in the sandbox. `client` is borrowed. Returns
     * NULL if it cannot. A mode with this hook calls ports_serve() once it is ready. */
    struct port_connection *(*forward)(void *state, int client, uint16_t port);
    /* Advice about a client that refused the gate's certificate, for those who wait for an exec. */
    void (*advise_on_tls)(void *state, const char *text);
    /* The same for a refusal, which may be a repeat. */
    void (*show_refusal)(void *state, const struct refusal *refusal);

    /* The end, in this order. */

    /* Asked each second after the command got SIGKILL. While true, the process is not killed. */
    bool (*is_saving_data)(void *state);
    /* The process has ended. Returns whether the mode has started another in its place. */
    bool (*restart)(void *state);
    /* The sandbox has ended. `status` is that of its process, and the hook may correct it. */
    void (*ended)(void *state, int *status);
    void (*release)(void *state);
};
