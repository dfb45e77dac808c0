/* netd's end of the services in ipc/netd_protocol.h. */
#include "netd/services.h"

#include <errno.h>

#include "base/file.h"
#include "base/handover.h"
#include "ipc/netd_protocol.h"

/* Takes over `request`. The fields are valid until the next call. `fd` may be NULL. */
static struct nv_reader ask(struct buffer *request, int *fd)
{
    static char answer[SERVICE_MESSAGE_MAX];
    struct descriptors with = {0};
    ssize_t len = -1;

    if (!request->failed && !result_failed(fd_write_all(NETD_FD_SERVICES, buffer_span(request))))
        len = receive_with(NETD_FD_SERVICES, answer, sizeof answer, &with);
    buffer_free(request);
    if (fd)
        *fd = with.count ? with.fds[0] : -1;
    return len > 0 ? netd_message_fields(span_bytes(answer, (size_t)len))
                   : (struct nv_reader){.failed = true};
}

bool service_sign_seal(struct span before, struct span after,
                       uint8_t signature[SEAL_SIGNATURE_SIZE], void *context)
{
    struct buffer request = netd_message_begin(SERVICE_SIGN_SEAL);

    (void)context;
    nv_add_bytes(&request, "before", before);
    nv_add_bytes(&request, "after", after);

    struct nv_reader answer = ask(&request, NULL);

    nv_copy(&answer, "signature", signature, SEAL_SIGNATURE_SIZE);
    return !answer.failed;
}

struct result service_rotate_log(int *fd, void *context, struct error *err)
{
    struct buffer request = netd_message_begin(SERVICE_ROTATE_LOG);
    struct nv_reader answer = ask(&request, fd);

    (void)context;
    TRY(netd_take_error(&answer, err));
    return *fd < 0 ? error_set(err, "cannot rotate the audit log: too many files are open")
                   : RESULT_OK;
}

struct resolver_files service_stat_resolver(void)
{
    struct buffer request = netd_message_begin(SERVICE_STAT_RESOLVER);
    struct nv_reader answer = ask(&request, NULL);
    struct resolver_files files;

    nv_copy(&answer, "files", &files, sizeof files);
    return files;
}

int service_open_host_file(const char *path)
{
    size_t index = 0;
    int fd = -1;

    while (index < COUNT_OF(netd_host_files) && strcmp(path, netd_host_files[index]) != 0)
        index++;
    errno = ENOENT;
    if (index == COUNT_OF(netd_host_files))
        return -1;

    struct buffer request = netd_message_begin(SERVICE_OPEN_HOST_FILE);

    nv_add_number(&request, "file", index);

    struct nv_reader answer = ask(&request, &fd);

    errno = nv_has(&answer, "errno") ? (int)nv_number(&answer, "errno", INT32_MAX) : EMFILE;
    return fd;
}

struct result service_compile_ruleset(enum ruleset_part part, unsigned side, struct buffer *out,
                                      void *context)
{
    struct buffer request = netd_message_begin(SERVICE_COMPILE_RULESET);
    AUTO_CLOSE int fd = -1;
    struct error ignored;

    (void)context;
    nv_add_number(&request, "part", part);
    nv_add_number(&request, "side", side);
    ask(&request, &fd);
    return fd_read_all(fd, "the rules", INT32_MAX, out, &ignored);
}
