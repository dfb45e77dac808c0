#include "supervisor/kernel/foreign.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/descriptor_path.h"
#include "base/handover.h"
#include "base/paths.h"
#include "netd/kernel/netlink.h"
#include "supervisor/kernel/devices.h"

enum {
    /* How long the device of a killed keyweir may take to go. */
    LEFTOVER_POLL_US = 10000,
    LEFTOVER_POLLS_MAX = 200
};

/* An ordinary user has rights in a rootless container's namespace only from within its owner. */
static bool enter(int namespace)
{
    if (namespace < 0)
        return unshare(CLONE_NEWNET) == 0;
    if (setns(namespace, CLONE_NEWNET) == 0)
        return true;

    AUTO_CLOSE int owner = ioctl(namespace, NS_GET_USERNS);

    if (setns(owner, CLONE_NEWUSER) == 0 && setns(namespace, CLONE_NEWNET) == 0)
        return true;
    errno = EPERM;
    return false;
}

/* `namespace` is -1 for a new one. errno tells the cause. */
static struct result open_routes(int namespace, int *routes)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return RESULT_FAILED;

    AUTO_CLOSE int ours = ends[0];
    struct child child = {.pid = fork()};

    if (child.pid == 0)
        _exit(enter(namespace) && netlink_open(routes, NETLINK_ROUTE) &&
                      !result_failed(handover_send(ends[1], *routes))
                  ? 0
                  : errno);
    close(ends[1]);
    if (child.pid < 0 || (errno = child_wait(&child)))
        return RESULT_FAILED;
    return handover_wait(ours, routes);
}

static struct result check_sealed(int routes, const char *name, struct error *err)
{
    struct net_device exit = {.is_ours = true};

    for (int i = 0; exit.is_ours && i < LEFTOVER_POLLS_MAX; i++) {
        usleep(i ? LEFTOVER_POLL_US : 0);
        if (result_failed(device_find_exit(routes, &exit)))
            return error_errno(err, "cannot list the devices of %s", name);
    }
    if (exit.is_ours)
        return error_usage(err, "another keyweir gates %s already; stop that one first", name);
    if (exit.index)
        return error_usage(err,
                           "%s has another way out, the device %s; start the sandbox with no "
                           "network (--network none), or use 'keyweir sidecar' inside it",
                           name, exit.name);
    return RESULT_OK;
}

struct result foreign_open(const char *path, const char *name, int *routes, struct error *err)
{
    AUTO_CLOSE int namespace = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat theirs;
    struct stat ours;

    if (namespace < 0 || fstat(namespace, &theirs) < 0 || stat("/proc/self/ns/net", &ours) < 0)
        return error_errno(err, "cannot open %s", name);
    if (ioctl(namespace, NS_GET_NSTYPE) != CLONE_NEWNET)
        return error_usage(err, "%s is no network namespace; name one, or a path that is new",
                           path);
    if (theirs.st_ino == ours.st_ino)
        return error_usage(err,
                           "%s is the one that keyweir runs in; give the sandbox one of its own, "
                           "or use 'keyweir sidecar'",
                           name);
    if (result_failed(open_routes(namespace, routes)))
        return error_errno(err, "cannot enter %s, which takes root or its owner", name);
    return check_sealed(*routes, name, err);
}

struct result foreign_make(const char *path, int *routes, struct error *err)
{
    struct path folder;

    if (result_failed(open_routes(-1, routes)))
        return error_errno(err, "cannot make a network namespace at %s, which takes root", path);

    AUTO_CLOSE int namespace = ioctl(*routes, SIOCGSKNS);

    TRY(path_format(&folder, err, "%s", path));
    TRY(folder_make(dirname(folder.text), 0755, err));
    if (mknod(path, S_IFREG | 0444, 0) < 0)
        return error_errno(err, "cannot make %s", path);
    if (mount(descriptor_path_of(namespace).text, path, NULL, MS_BIND, NULL) == 0)
        return RESULT_OK;
    error_errno(err, "cannot mount a network namespace at %s", path);
    unlink(path);
    return RESULT_FAILED;
}

void foreign_remove(const char *path)
{
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        unlink(path);
}
