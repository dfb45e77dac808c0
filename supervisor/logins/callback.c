/* Lets the user's browser reach an agent that waits for it on a fixed port. The host's port is open
 * only while the agent listens, so that other sandboxes, and the agent on the host, can have it. */
#include "supervisor/logins/login_private.h"

enum {
    PROBE_US = 300 * 1000,
    OPEN_MAX_S = 20 * 60, /* in one run, since any program in the sandbox may listen there */
    /* A slow guest looks like one that listens, so a single failure means little. */
    FAILURES_BEFORE_NOTICE = 3,
};

static void on_probe_over(evutil_socket_t fd, short what, void *context)
{
    struct login *login = context;
    const struct logins_setup *setup = &login->all->setup;
    struct callback *callback = &login->callback;
    uint16_t port = (uint16_t)login->spec.callback_port;
    bool is_wanted = setup->hooks->end_probe(setup->context) && callback->open_s < OPEN_MAX_S;

    (void)fd, (void)what;
    if (!is_wanted && callback->is_open)
        setup->hooks->close_port(setup->context, port);
    callback->is_open =
        is_wanted && (callback->is_open || setup->hooks->open_port(setup->context, port));
    callback->failure_count = is_wanted && !callback->is_open ? callback->failure_count + 1 : 0;
    if (callback->failure_count == FAILURES_BEFORE_NOTICE && !callback->was_reported) {
        callback->was_reported = true;
        login_notice(login, "the browser cannot reach the agent while another program has the "
                            "host's port for logins; end that one, or log in with a device code");
    }
}

void callback_tick(struct login *login)
{
    const struct logins_setup *setup = &login->all->setup;
    const struct timeval probe_time = {.tv_usec = PROBE_US};
    struct callback *callback = &login->callback;

    callback->open_s += callback->is_open;
    if (!login->spec.callback_port || (!callback->is_open && callback->open_s >= OPEN_MAX_S))
        return;
    if (!callback->probe_timer)
        callback->probe_timer = evtimer_new(setup->loop, on_probe_over, login);
    if (callback->probe_timer && !evtimer_pending(callback->probe_timer, NULL) &&
        evtimer_add(callback->probe_timer, &probe_time) == 0)
        setup->hooks->begin_probe(setup->context, (uint16_t)login->spec.callback_port);
}
