/* All that netd may ask of the supervisor. netd may have been taken over, so no request names a
 * path, and the key for seals stays here. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "audit/seal_line.h"
#include "base/file.h"
#include "base/handover.h"
#include "netd/upstream/resolver_files.h"
#include "supervisor/network/client_private.h"

struct service_call {
    struct nv_reader request;
    struct buffer answer;
    int fd; /* goes with the answer; or -1 */
};

/* The key is the whole host's, so netd gets a signature only for a seal of this run. */
static void sign_seal(struct netd_client *netd, struct service_call *call)
{
    struct span before = nv_bytes(&call->request, "before");
    struct span after = nv_bytes(&call->request, "after");
    uint8_t signature[SEAL_SIGNATURE_SIZE];

    if (!seal_line_is_of_run(before, after, netd->setup.sandbox, netd->setup.run))
        nv_fail(&call->request);
    else if (log_file_sign(netd->log, before, after, signature))
        nv_add_bytes(&call->answer, "signature", span_bytes(signature, sizeof signature));
}

static void rotate_log(struct netd_client *netd, struct service_call *call)
{
    struct error err;

    if (result_failed(log_file_rotate(netd->log, &err)))
        netd_add_error(&call->answer, &err);
    else
        call->fd = fcntl(log_file_fd(netd->log), F_DUPFD_CLOEXEC, 0);
}

static void stat_resolver(struct netd_client *netd, struct service_call *call)
{
    struct resolver_files files = resolver_files_stat();

    (void)netd;
    nv_add_bytes(&call->answer, "files", span_bytes(&files, sizeof files));
}

static void open_host_file(struct netd_client *netd, struct service_call *call)
{
    const char *const paths[HOST_FILE_COUNT] = {
        [HOST_FILE_RESOLV_CONF] = resolver_paths.resolv_conf,
        [HOST_FILE_HOSTS] = resolver_paths.hosts,
        [HOST_FILE_RANDOM] = netd_host_files[HOST_FILE_RANDOM]};
    enum host_file file = nv_number(&call->request, "file", HOST_FILE_COUNT - 1);

    (void)netd;
    call->fd = open(paths[file], O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (call->fd < 0)
        nv_add_number(&call->answer, "errno", (uint64_t)errno);
}

static void compile_ruleset(struct netd_client *netd, struct service_call *call)
{
    CLEANUP(buffer_free) struct buffer messages = {0};
    enum ruleset_part part = nv_number(&call->request, "part", RULESET_PART_COUNT - 1);
    unsigned side = nv_flag(&call->request, "side");
    struct error err;

    if (!netd->ruleset.policy)
        nv_fail(&call->request);
    else if (!result_failed(ruleset_compile(part, side, &messages, &netd->ruleset)) &&
             result_failed(file_in_memory("rules", buffer_span(&messages), &call->fd, &err)))
        netd_add_error(&call->answer, &err);
}

struct result netd_service_answer(struct netd_client *netd, int socket)
{
    static void (*const services[SERVICE_LIMIT])(struct netd_client *, struct service_call *) = {
        [SERVICE_SIGN_SEAL] = sign_seal,
        [SERVICE_ROTATE_LOG] = rotate_log,
        [SERVICE_STAT_RESOLVER] = stat_resolver,
        [SERVICE_OPEN_HOST_FILE] = open_host_file,
        [SERVICE_COMPILE_RULESET] = compile_ruleset,
    };
    char bytes[SERVICE_MESSAGE_MAX];
    ssize_t len = recv(socket, bytes, sizeof bytes, MSG_TRUNC);

    /* The request may have been answered since the loop saw it. */
    if (len < 0 && errno == EAGAIN)
        return RESULT_OK;
    if (len <= 0 || (size_t)len > sizeof bytes)
        return RESULT_FAILED;

    struct span request = span_bytes(bytes, (size_t)len);
    uint8_t type = netd_message_type(request);

    if (type >= COUNT_OF(services) || !services[type])
        return RESULT_FAILED;

    struct service_call call = {
        .request = netd_message_fields(request), .answer = netd_message_begin(type), .fd = -1};

    services[type](netd, &call);

    struct descriptors with = {.fds = {call.fd}, .count = call.fd >= 0};
    bool is_answered = !call.request.failed && !call.answer.failed &&
                       send_with(socket, buffer_span(&call.answer), &with) > 0;

    fd_close(&call.fd);
    buffer_free(&call.answer);
    return result_from(is_answered);
}
