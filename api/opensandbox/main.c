/* keyweir-opensandbox serves OpenSandbox's egress API for one sidecar.
 *
 *   client --HTTP--> keyweir-front --relay.h--> keyweir-opensandbox --control/--> supervisor
 *
 * The sidecar's supervisor starts this program as its controller; see control/controller.h.
 * This process alone has the API's policy and vault, so the sidecar ends if this process does. */
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>

#include "api/listen.h"
#include "api/opensandbox/compile.h"
#include "api/opensandbox/front.h"
#include "api/opensandbox/stored_rules.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/lockdown.h"
#include "policy/files/key_shapes.h"

#define CA_FOLDER "/opt/opensandbox"
#define CA_FILE CA_FOLDER "/mitmproxy-ca-cert.pem"

enum {
    REREAD_EVERY_S = 60
};

struct egress_service {
    struct arena arena;
    struct egress egress;
    struct front front;
    struct event_base *loop;
    struct event *reread_timer;
    struct event *connection_closed;
    bool has_failed;
    struct error failure;
};

static void service_free(struct egress_service *service)
{
    front_stop(&service->front);
    fd_close(&service->front.listener);
    if (service->reread_timer)
        event_free(service->reread_timer);
    if (service->connection_closed)
        event_free(service->connection_closed);
    if (service->loop)
        event_base_free(service->loop);
    control_call_close(service->egress.supervisor);
    egress_state_free(&service->egress.state);
    arena_free(&service->arena);
}

static void on_reread(evutil_socket_t fd, short what, void *context)
{
    struct egress *egress = context;
    struct egress_state next = egress->state;
    json_auto_t *rules = NULL;
    struct error err;
    struct result read = stored_rules_read_always(&rules, &err);

    (void)fd, (void)what;
    next.always_rules = rules;
    if (!result_failed(read) && json_equal(rules, egress->state.always_rules))
        return;
    if (result_failed(read) || result_failed(egress_switch(egress, next, &err)))
        notice("the rules in " ALWAYS_RULES_FOLDER " stay as they were: %s", err.text);
    else
        notice("the changed rules in " ALWAYS_RULES_FOLDER " are in force");
}

static void on_connection_closed(evutil_socket_t fd, short what, void *loop)
{
    (void)fd, (void)what;
    event_base_loopbreak(loop);
}

static void on_front_failure(const struct error *err, void *context)
{
    struct egress_service *service = context;

    service->has_failed = true;
    service->failure = *err;
    event_base_loopbreak(service->loop);
}

/* Reads the settings and the first rules, and takes the API's port. */
static struct result prepare(struct egress_service *service, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct egress *egress = &service->egress;
    const struct egress_settings *settings = &egress->settings;
    union control_reply reply;

    TRY(egress_ask(egress, &(struct control_request){.kind = CONTROL_GET_SETUP}, &arena, &reply,
                   err));
    TRY(egress_settings_read(&egress->settings, &service->arena, err));
    egress->workload_has_ca = settings->writes_ca_file || reply.setup.exports_ca;
    /* The sidecar before may have had another CA. */
    if (settings->writes_ca_file)
        unlink(CA_FILE);
    TRY(stored_rules_read_first_policy(settings, reply.setup.note, &egress->state.policy, err));
    TRY(stored_rules_read_always(&egress->state.always_rules, err));
    return listen_on_tcp(settings->listen, &service->front.listener, err);
}

/* Returns once the first rules hold, and the files that say so are written. */
static struct result configure(const struct egress *egress, int listener, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct egress_settings *settings = &egress->settings;
    struct control_request request = {
        .kind = CONTROL_CONFIGURE,
        .streams = {.fds = {listener}, .count = 1},
        .configuration = {.labels = settings->labels,
                          .resolvers = settings->resolvers,
                          .resolver_count = settings->resolver_count}};
    struct control_overlay *overlay = &request.configuration.overlay;
    union control_reply reply;

    TRY(compile_overlay(&egress->state, &arena, overlay, err));
    TRY(stored_rules_make_note(settings, egress->state.policy, &arena, &overlay->note, err));
    TRY(egress_ask(egress, &request, &arena, &reply, err));
    if (settings->writes_ca_file) {
        TRY(folder_make(CA_FOLDER, 0755, err));
        TRY(file_replace(CA_FILE, reply.configured.ca_certificate, 0644, err));
    }
    /* The file outranks the variable RULES, so it gets only rules that were accepted. */
    return stored_rules_write_policy_file(settings, egress->state.policy, err);
}

static struct result start_loop(struct egress_service *service, struct error *err)
{
    struct event_base *loop = service->loop = event_base_new();

    if (!loop)
        return error_no_memory(err);
    service->reread_timer = event_new(loop, -1, EV_PERSIST, on_reread, &service->egress);
    service->connection_closed =
        event_new(loop, CONTROLLER_FD, EV_READ, on_connection_closed, loop);
    if (!service->reread_timer || !service->connection_closed ||
        event_add(service->reread_timer, &(struct timeval){.tv_sec = REREAD_EVERY_S}) < 0 ||
        event_add(service->connection_closed, NULL) < 0)
        return error_no_memory(err);
    service->front.loop = loop;
    return front_start(&service->front, err);
}

static struct result run(struct egress_service *service, struct error *err)
{
    TRY(lockdown_hide_memory(err));
    TRY(helpers_pin(err));
    TRY(prepare(service, err));
    TRY(configure(&service->egress, service->front.listener, err));
    TRY(start_loop(service, err));
    TRY(egress_ask(&service->egress, &(struct control_request){.kind = CONTROL_START},
                   &service->arena, NULL, err));
    if (event_base_dispatch(service->loop) < 0)
        return error_set(err, "the API's event loop failed");
    *err = service->failure;
    return result_from(!service->has_failed);
}

/* The supervisor reports and records the failure, unless it has ended first. */
static void abort_sidecar(struct egress_service *service, const struct error *why)
{
    const struct control_request request = {
        .kind = CONTROL_ABORT, .abort = {.text = why->text, .code = error_code_word(why->code)}};
    struct error ignored;

    if (why->code != ERROR_SANDBOX_ENDED &&
        result_failed(egress_ask(&service->egress, &request, &service->arena, NULL, &ignored)))
        error_report(why);
}

int main(void)
{
    /* A service manager may send a signal to all of a sidecar's processes. The supervisor decides
     * what it means, and closes the connection when this process is to end. */
    static const int ignored_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                          SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    CLEANUP(service_free) struct egress_service service = {0};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(ignored_signals); i++)
        signal(ignored_signals[i], SIG_IGN);
    error_mask_keys(mask_likely_keys);
    redaction_set(egress_mask_values, &service.egress);
    service.front = (struct front){.egress = &service.egress,
                                   .listener = -1,
                                   .on_failure = on_front_failure,
                                   .context = &service};
    if (fcntl(CONTROLLER_FD, F_SETFD, FD_CLOEXEC) < 0) {
        error_usage(&err, "only 'keyweir sidecar' starts this program");
        return error_report(&err);
    }
    if (result_failed(control_call_adopt(CONTROLLER_FD, &service.egress.supervisor, &err)))
        return error_report(&err);
    if (!result_failed(run(&service, &err)))
        return EXIT_SUCCESS;
    abort_sidecar(&service, &err);
    return (int)error_exit_status(&err);
}
