/* The part of sd_notify(3) that announces readiness, without linking libsystemd. */
#include "base/readiness.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/span.h"

void announce_readiness(void)
{
    struct span path = span_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (path.len == 0 || !span_to_string(path, address.sun_path, sizeof address.sun_path))
        return;
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    sendto(fd, "READY=1", strlen("READY=1"), MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.len));
    unsetenv("NOTIFY_SOCKET");
}
