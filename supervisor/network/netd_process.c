/* Starts keyweir-netd, carries messages to and from it, and notices its end. */
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/helper.h"
#include "base/owning_event.h"
#include "supervisor/kernel/namespace.h"
#include "supervisor/network/client_private.h"

enum {
    REPLY_TIMEOUT_MS = 120 * 1000,
    QUEUED_NOTICES_SIZE_MAX = 64 << 20,
};

struct queued_notice {
    STAILQ_ENTRY(queued_notice) link;
    size_t len;
    char bytes[];
};

/* In the loop's next turn, so that signals and timers come first however much netd sends. */
static void deliver_soon(struct netd_client *netd)
{
    if (!evtimer_pending(netd->deliver, NULL) &&
        evtimer_add(netd->deliver, &(struct timeval){0}) < 0)
        event_active(netd->deliver, EV_TIMEOUT, 0);
}

/* Without netd the gate has no way out, so the sandbox is cut off from here on. */
static void lose_netd(struct netd_client *netd, const char *why)
{
    int status = child_kill(&netd->child);

    if (status > EXIT_SIGNAL_BASE && status != EXIT_SIGNAL_BASE + SIGKILL)
        why = strsignal(status - EXIT_SIGNAL_BASE);
    error_set(&netd->why_gone,
              "keyweir-netd was lost (%s), so the sandbox was killed and its log has no end", why);
    netd_process_end(netd);
    deliver_soon(netd);
}

static struct result queue_notice(struct netd_client *netd, struct span bytes)
{
    struct queued_notice *notice =
        netd->notices_size < QUEUED_NOTICES_SIZE_MAX ? malloc(sizeof *notice + bytes.len) : NULL;

    if (!notice)
        return RESULT_FAILED;
    notice->len = bytes.len;
    memcpy(notice->bytes, bytes.data, bytes.len);
    netd->notices_size += sizeof *notice + bytes.len;
    STAILQ_INSERT_TAIL(&netd->notices, notice, link);
    deliver_soon(netd);
    return RESULT_OK;
}

/* A handler's own calls to netd may bring in more notices. Those wait for the next turn. */
void netd_deliver_notices(struct netd_client *netd)
{
    size_t due = netd->notices_size;

    for (struct queued_notice *notice; due && (notice = STAILQ_FIRST(&netd->notices));
         free(notice)) {
        size_t size = sizeof *notice + notice->len;

        STAILQ_REMOVE_HEAD(&netd->notices, link);
        netd->notices_size -= size;
        due -= size < due ? size : due;
        if (result_failed(netd_notice_handle(netd, span_bytes(notice->bytes, notice->len))) &&
            netd->channel)
            lose_netd(netd, "it sent a message that makes no sense");
    }
}

void netd_deliver_last_notices(struct netd_client *netd)
{
    for (struct queued_notice *notice = STAILQ_FIRST(&netd->notices); notice;
         notice = STAILQ_NEXT(notice, link)) {
        struct span bytes = span_bytes(notice->bytes, notice->len);
        uint8_t type = netd_message_type(bytes);

        if ((type == NETD_DATA_LOST || type == NETD_TLS_ADVICE) &&
            result_failed(netd_notice_handle(netd, bytes)))
            return;
    }
}

void netd_drop_notices(struct netd_client *netd)
{
    for (struct queued_notice *notice; (notice = STAILQ_FIRST(&netd->notices)); free(notice))
        STAILQ_REMOVE_HEAD(&netd->notices, link);
}

static void on_deliver(evutil_socket_t fd, short what, void *context)
{
    struct netd_client *netd = context;

    (void)fd, (void)what;
    netd_deliver_notices(netd);
    if (netd->channel)
        return;
    gate_process_end(&netd->gate);
    netd->setup.hooks->failed(netd->setup.context, &netd->why_gone);
}

static struct result on_frame(struct span bytes, int socket, void *context)
{
    struct netd_client *netd = context;

    fd_close(&socket);
    if (netd_message_type(bytes) != NETD_REPLY)
        return queue_notice(netd, bytes);
    if (!netd->awaits_reply)
        return RESULT_FAILED;
    netd->awaits_reply = false;
    buffer_add(&netd->reply, bytes);
    return result_from(!netd->reply.failed);
}

static void on_channel_ended(const char *why, void *netd)
{
    lose_netd(netd, why);
}

static void on_service_request(evutil_socket_t fd, short what, void *netd)
{
    (void)what;
    if (result_failed(netd_service_answer(netd, fd)))
        lose_netd(netd, "it has ended");
}

void netd_send(struct netd_client *netd, struct buffer *request, int socket)
{
    if (netd->channel)
        channel_send_frame(netd->channel, request, socket);
    else
        fd_close(&socket);
    buffer_free(request);
}

/* netd may need a service before it can reply, such as a seal's signature. */
static void await_reply(struct netd_client *netd)
{
    int timeout_ms = log_file_may_block(netd->log) ? -1 : REPLY_TIMEOUT_MS;

    channel_work(netd->channel);
    while (netd->channel && netd->awaits_reply) {
        struct pollfd ready[] = {channel_pollfd(netd->channel),
                                 {.fd = event_get_fd(netd->services), .events = POLLIN}};

        if (TEMP_FAILURE_RETRY(poll(ready, COUNT_OF(ready), timeout_ms)) <= 0)
            lose_netd(netd, "it did not answer");
        else if (ready[0].revents)
            channel_work(netd->channel);
        else
            on_service_request(ready[1].fd, EV_READ, netd);
    }
}

struct result netd_call(struct netd_client *netd, struct buffer *request, int socket,
                        struct error *err)
{
    buffer_free(&netd->reply);
    netd->awaits_reply = true;
    netd_send(netd, request, socket);
    if (netd->channel)
        await_reply(netd);
    if (!netd->channel) {
        *err = netd->why_gone;
        return RESULT_FAILED;
    }

    struct nv_reader fields = netd_message_fields(buffer_span(&netd->reply));

    return netd_take_error(&fields, err);
}

/* Only netd can find out where a redirected datagram was going, so it takes a sidecar's listener,
 * and the gate gets one end of a socket pair in its place. */
static struct result put_netd_before_udp(int *namespace, int *listener, int *to_gate,
                                         struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    *listener = namespace[NAMESPACE_UDP];
    *to_gate = ends[0];
    namespace[NAMESPACE_UDP] = ends[1];
    return RESULT_OK;
}

static struct result spawn_netd(struct netd_client *netd, int channel, int services,
                                struct error *err)
{
    const struct netd_start *start = &netd->start;
    AUTO_CLOSE int nftables = fd_move(&start->namespace[NAMESPACE_NFTABLES]);
    AUTO_CLOSE int nflog = fd_move(&start->namespace[NAMESPACE_NFLOG]);
    AUTO_CLOSE int redirected_udp = -1;
    AUTO_CLOSE int udp_to_gate = -1;

    if (start->shares_namespace)
        TRY(put_netd_before_udp(start->namespace, &redirected_udp, &udp_to_gate, err));

    const int fds[NETD_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [NETD_FD_CHANNEL] = channel,
        [NETD_FD_SERVICES] = services,
        [NETD_FD_USER_NAMESPACE] = start->namespace[NAMESPACE_USER],
        [NETD_FD_NFTABLES] = nftables,
        [NETD_FD_NFLOG] = nflog,
        [NETD_FD_LOG] = log_file_fd(netd->log),
        [NETD_FD_LOG_ECHO] = log_file_echoes(netd->log) ? STDOUT_FILENO : -1,
        [NETD_FD_NAMES] = start->identity_file ? start->names : -1,
        [NETD_FD_REUSED_NAMES] = start->identity_file ? start->reused_names : -1,
        [NETD_FD_REDIRECTED_UDP] = redirected_udp,
        [NETD_FD_UDP_TO_GATE] = udp_to_gate,
    };
    char *env[3] = {0};
    size_t env_count = 0;

    /* These two variables amend resolv.conf. */
    for (char **variable = environ; *variable && env_count < COUNT_OF(env) - 1; variable++)
        if (span_starts_with(span_of(*variable), SPAN("LOCALDOMAIN=")) ||
            span_starts_with(span_of(*variable), SPAN("RES_OPTIONS=")))
            env[env_count++] = *variable;
    return helper_spawn(
        &netd->child, HELPER_NETD,
        &(struct spawn){
            .argv = (char *[]){start->shares_namespace ? NETD_SHARES_NAMESPACE : NULL, NULL},
            .env = env,
            .fds = fds,
            .fd_count = COUNT_OF(fds),
            .new_session = true},
        err);
}

static struct result connect_and_spawn(struct netd_client *netd, struct error *err)
{
    static const struct channel_handlers handlers = {.frame = on_frame, .ended = on_channel_ended};
    struct event_base *loop = netd->setup.loop;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the channel to netd");

    AUTO_CLOSE int netds_channel = ends[1];

    if (!(netd->channel = channel_new(loop, ends[0], CHANNEL_TRUSTED_END, &handlers, netd)))
        return error_no_memory(err);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the channel to netd");

    AUTO_CLOSE int services = ends[0];
    AUTO_CLOSE int netds_services = ends[1];

    if (!(netd->deliver = evtimer_new(loop, on_deliver, netd)) ||
        !(netd->services =
              event_new(loop, services, EV_READ | EV_PERSIST, on_service_request, netd)))
        return error_no_memory(err);
    /* netd's end blocks. Ours does not, or netd could stall us by not reading. */
    if (evutil_make_socket_nonblocking(fd_move(&services)) < 0 ||
        event_add(netd->services, NULL) < 0)
        return error_no_memory(err);
    return spawn_netd(netd, netds_channel, netds_services, err);
}

struct result netd_process_start(struct netd_client *netd, struct error *err)
{
    if (!result_failed(connect_and_spawn(netd, err)))
        return RESULT_OK;
    netd->why_gone = *err;
    netd_process_end(netd);
    return RESULT_FAILED;
}

void netd_process_end(struct netd_client *netd)
{
    child_kill(&netd->child);
    channel_free(MOVE(netd->channel));
    close_event(&netd->services);
}
