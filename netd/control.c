#include "netd/control.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "netd/control_socket.h"
#include "netd/owning_event.h"
#include "policy/binding.h"
#include "vault/base64.h"
#include "vault/sources/source.h"

enum {
    REQUEST_TIMEOUT_S = 10,
    READ_SIZE = 4096
};

struct caller {
    LIST_ENTRY(caller) link;
    struct netd *netd;
    int fd;
    struct event *readable;
    struct buffer request;
    struct order order;
    bool awaits_end;
};

struct control {
    struct event *accepting;
    LIST_HEAD(, caller) callers;
};

/* Takes over `answer`, which may be NULL. It is far smaller than the socket's buffer. */
static void hang_up(struct caller *caller, json_t *answer)
{
    AUTO_FREE char *text = answer ? json_dumps(answer, 0) : NULL;

    if (text)
        send(caller->fd, text, strlen(text), MSG_NOSIGNAL);
    json_decref(answer);
    order_cancel(&caller->order);
    LIST_REMOVE(caller, link);
    if (caller->readable)
        event_free(caller->readable);
    close(caller->fd);
    buffer_free(&caller->request);
    free(caller);
}

static void on_obeyed(void *caller)
{
    hang_up(caller, json_object());
}

static json_t *string_of(const char *text)
{
    CLEANUP(buffer_free) struct buffer ascii = {0};
    json_t *string = text ? json_string(text) : NULL;

    text_as_ascii(&ascii, span_of(text));
    return string || !text ? string : json_string(buffer_text(&ascii));
}

static json_t *describe_secrets(const struct netd *netd)
{
    json_t *list = json_array();

    for (const struct binding *binding = policy_bindings(netd->policy); binding;
         binding = binding->next) {
        const struct lease *lease = leases_find(&netd->leases, binding->name);

        if (!lease)
            continue;

        json_t *hosts = json_array();
        bool is_live = !lease_lapse(lease);

        for (const struct rule *host = binding->hosts.first; host; host = host->next)
            json_array_append_new(hosts, string_of(host->text));
        json_array_append_new(
            list,
            json_pack("{s:s, s:s, s:o, s:o*}", "name", binding->name, "state",
                      is_live          ? "live"
                      : lease->revoked ? "revoked"
                                       : "expired",
                      "hosts", hosts, "expires_in",
                      is_live && lease->expires_ms
                          ? json_integer((json_int_t)(lease->expires_ms - clock_ms() + 999) / 1000)
                          : NULL));
    }
    return list;
}

static struct result tell_status(struct caller *caller, const json_t *request, struct error *err)
{
    const struct netd *netd = caller->netd;
    json_t *labels = json_object();
    char started[sizeof "2000-01-01T00:00:00Z"];

    (void)request, (void)err;
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&netd->started, &(struct tm){0}));
    TEXTS_FOREACH (label, netd->launch->labels)
        json_object_setn_new(labels, label, strcspn(label, "="), string_of(strchr(label, '=') + 1));
    hang_up(caller, json_pack("{s:s, s:s, s:s, s:i, s:s, s:o*, s:o*, s:o, s:o}", "id", netd->id,
                              "sandbox", netd->first.name, "link", netd->launch->link->name, "pid",
                              getpid(), "started", started, "file", string_of(netd->first.file),
                              "audit", string_of(audit_path(netd->log)), "labels", labels,
                              "secrets", describe_secrets(netd)));
    return RESULT_OK;
}

static struct result stop(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request, (void)err;
    caller->awaits_end = true;
    netd_stop(caller->netd);
    return RESULT_OK;
}

static struct result reload(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request;
    TRY(netd_reload(caller->netd, err));
    gate_order_policy(caller->netd, &caller->order);
    return RESULT_OK;
}

static struct result set_value(struct netd *netd, struct lease *lease, const char *encoded,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    base64_decode(&bytes, span_of(encoded));

    struct span value = buffer_span(&bytes);

    TRY(secret_value_clean(&value, lease->name, "standard input", err));
    TRY(leases_put(&netd->leases, lease->name, lease->placeholder, value, &lease, err));
    lease->revoked = false;
    lease->due_ms = 0; /* its source no longer has a say */
    return RESULT_OK;
}

static struct result change_secret(struct caller *caller, const json_t *request, struct error *err)
{
    struct netd *netd = caller->netd;
    const char *action = json_string_value(json_object_get(request, "command"));
    const char *name = json_string_value(json_object_get(request, "name"));
    struct lease *lease =
        name && netd_secret_spec(netd, name) ? leases_find(&netd->leases, name) : NULL;
    const char *how = "renewed";

    if (!lease)
        return error_usage(err, "the sandbox has no such secret; 'keyweir secret ls %s' lists them",
                           netd->id);
    if (strcmp(action, "set") == 0) {
        TRY(set_value(netd, lease, json_string_value(json_object_get(request, "value")), err));
        how = "given a new value";
    } else if (strcmp(action, "revoke") == 0) {
        lease->revoked = true;
        how = "revoked";
    } else if (lease->revoked) {
        return error_usage(
            err, "the secret '%s' was revoked; 'keyweir secret set' gives it a new value", name);
    } else {
        secret_start_ttl(netd, lease);
    }
    secret_changed(netd, lease, how, &caller->order);
    return RESULT_OK;
}

static struct result obey(struct caller *caller, const json_t *request, struct error *err)
{
    static const struct {
        const char *name;
        struct result (*run)(struct caller *caller, const json_t *request, struct error *err);
    } commands[] = {{"status", tell_status},   {"stop", stop},
                    {"reload", reload},        {"set", change_secret},
                    {"revoke", change_secret}, {"renew", change_secret}};
    struct span name = span_of(json_string_value(json_object_get(request, "command")));

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (span_is(name, commands[i].name))
            return commands[i].run(caller, request, err);
    return error_usage(err, "this sandbox's keyweir does not know that command");
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct caller *caller = context;
    char *room = buffer_reserve(&caller->request, READ_SIZE);
    ssize_t len = room && what & EV_READ ? read(fd, room, READ_SIZE) : -1;
    struct error err;

    if (len > 0 && (caller->request.len += (size_t)len) <= CONTROL_MESSAGE_MAX)
        return;
    if (len != 0 || caller->request.len == 0) {
        hang_up(caller, NULL);
        return;
    }

    json_auto_t *request = json_loadb(caller->request.data, caller->request.len, 0, NULL);

    event_del(caller->readable);
    if (result_failed(obey(caller, request, &err)))
        hang_up(caller, json_pack("{s:o, s:b, s:b}", "error", string_of(err.text), "usage",
                                  err.status == EXIT_USAGE, "located", err.located));

    /* The parser's copy of a secret would otherwise linger in freed memory. */
    json_t *value = json_object_get(request, "value");

    if (json_is_string(value))
        explicit_bzero((char *)json_string_value(value), json_string_length(value));
}

static void on_caller(evutil_socket_t listener, short what, void *context)
{
    struct netd *netd = context;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct ucred peer;

    (void)what;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        (peer.uid != geteuid() && peer.uid != 0))
        return;

    struct caller *caller = calloc(1, sizeof *caller);

    if (!caller)
        return;
    *caller = (struct caller){.netd = netd, .fd = fd_move(&fd), .order = {on_obeyed, caller}};
    LIST_INSERT_HEAD(&netd->control->callers, caller, link);
    caller->readable = event_new(netd->loop, caller->fd, EV_READ | EV_PERSIST, on_readable, caller);
    if (!caller->readable ||
        event_add(caller->readable, &(struct timeval){REQUEST_TIMEOUT_S, 0}) < 0)
        hang_up(caller, NULL);
}

struct result control_open(struct netd *netd, struct error *err)
{
    AUTO_CLOSE int listener = -1;
    AUTO_FREE struct control *control = calloc(1, sizeof *control);

    TRY(control_socket_listen(netd->id, &listener, err));
    if (!control || !(control->accepting =
                          event_new(netd->loop, listener, EV_READ | EV_PERSIST, on_caller, netd)))
        return error_no_memory(err);
    fd_move(&listener);
    netd->control = MOVE(control);
    return event_add(netd->control->accepting, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

void control_close(struct netd *netd)
{
    struct control *control = netd->control;

    if (!control)
        return;

    control_socket_remove(netd->id);
    close_event(&control->accepting);
    for (struct caller *caller = LIST_FIRST(&control->callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, link);
        hang_up(caller, caller->awaits_end ? json_object() : NULL);
    }
    free(MOVE(netd->control));
}
