/* Reads a file again until no writer has it open and its last write is old enough. */
#include "policy/files/stable_read.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"

enum {
    TIMEOUT_MS = 5000,
    POLL_MS = 10,
    /* How long ago the last write must be. A script may reopen the file for each part. */
    QUIET_WITHOUT_WRITER_MS = 50,
    QUIET_MS = 2000,
};

enum writers {
    WRITERS_UNKNOWN,
    WRITERS_NONE,
    WRITERS_SOME,
};

/* The kernel grants a read lease only while nobody has the file open for writing, and new writers
 * then wait until `fd` is closed. Only the file's owner and root may ask. */
static enum writers lock_out_writers(int fd)
{
    struct statfs system;

    /* A new writer is announced by a signal, and the usual SIGIO would end this process. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return WRITERS_NONE;
    if (errno != EAGAIN || fstatfs(fd, &system) < 0)
        return WRITERS_UNKNOWN;

    /* These also refuse a lease when their server has not delegated the file. */
    uint32_t type = (uint32_t)system.f_type;

    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC
               ? WRITERS_UNKNOWN
               : WRITERS_SOME;
}

static bool was_written_within(const struct stat *status, int64_t period_ms)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    double age_ms = difftime(now.tv_sec, status->st_mtim.tv_sec) * 1000 +
                    (double)(now.tv_nsec - status->st_mtim.tv_nsec) / 1e6;

    /* A time far ahead tells of a wrong clock, not of a writer. */
    return age_ms < (double)period_ms && age_ms > (double)-period_ms;
}

static struct result try_to_read(const char *path, size_t max, struct buffer *out, bool *is_whole,
                                 struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;

    if (fd < 0)
        return error_errno(err, "cannot open %s", path);

    enum writers writers = lock_out_writers(fd);

    TRY(fd_read_all(fd, path, max, out, err));
    if (fstat(fd, &status) < 0)
        return error_errno(err, "cannot read %s", path);
    /* A pipe ends only once its writer has finished. */
    *is_whole = !S_ISREG(status.st_mode) ||
                (writers != WRITERS_SOME &&
                 !was_written_within(&status,
                                     writers == WRITERS_NONE ? QUIET_WITHOUT_WRITER_MS : QUIET_MS));
    return RESULT_OK;
}

struct result file_read_stable(const char *path, size_t max, struct buffer *out, struct error *err)
{
    size_t start = out->len;

    for (uint64_t began_ms = clock_ms(); clock_ms() - began_ms < TIMEOUT_MS;) {
        bool is_whole = false;

        out->len = start;
        TRY(try_to_read(path, max, out, &is_whole, err));
        if (is_whole)
            return RESULT_OK;
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
    }
    return error_set(
        err, "%s is still being written after %d s; let its writer close it, then try again", path,
        TIMEOUT_MS / 1000);
}
