/* Opens, rotates and syncs the file of a run's log. */
#include "audit/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "audit/seal.h"
#include "audit/store.h"
#include "audit/syncer.h"
#include "base/folders.h"

enum {
    SYNC_CHECK_US = 50 * 1000
};

struct log_file {
    struct arena arena;
    struct log_file_setup setup;
    const char *name; /* as it was given */
    const char *path;
    int fd;
    bool is_regular;
    bool rotates;
    bool echoes;
    unsigned part; /* the number that the file gets when it is rotated */
    struct chain_end end;
    struct seal_key key;
    bool has_new_name; /* its folder is yet to be synced */
    struct syncer syncer;
    struct event *sync_check;
};

/* Hashes the last line of `path`, so that the chain goes on from it. */
static struct result find_chain_end(struct log_file *file, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return error_errno(err, "cannot read the end of %s", file->name);

    bool is_log = span_starts_with(span_bytes(bytes, size), span_first(SPAN("{\"v\":"), size));
    size_t end = size - (bytes[size - 1] == '\n');
    const char *newline = is_log ? memrchr(bytes, '\n', end) : NULL;

    if (is_log)
        file->end.last_hash =
            sha256_of(span_after(span_bytes(bytes, end), newline ? newline + 1 - bytes : 0));
    munmap(bytes, size);
    if (!is_log)
        return error_usage(err,
                           "%s is not an audit log, so nothing was added to it; name another "
                           "file with --audit",
                           file->name);
    file->end.lacks_newline = end == size;
    return RESULT_OK;
}

/* netd gets this descriptor, so it must not allow reading or overwriting earlier records. */
static int open_to_append(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0600);
}

/* An empty file that the user created beforehand may have any mode. */
static void make_log_private(int fd, const char *path, mode_t mode)
{
    if (fchmod(fd, 0600) < 0 && mode & S_IROTH)
        notice("anyone can read the audit log %s, and its mode cannot be changed: %s", path,
               strerror(errno));
}

static bool is_locked_by_another(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

/* `path` is NULL for standard output. */
static struct result open_for_records(struct log_file *file, const char *path, struct error *err)
{
    struct stat status;
    struct path last_part;

    file->name = path ? path : "standard output";
    file->fd = path ? open_to_append(path) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return error_errno(err, "cannot open the audit log %s", file->name);
    file->is_regular = S_ISREG(status.st_mode);
    if (!path || !file->is_regular)
        return RESULT_OK;
    file->has_new_name = true;
    if (is_locked_by_another(file->fd))
        return error_usage(
            err, "another run is writing %s; give this one its own file with --audit", path);
    file->part = file->rotates ? log_current_part(path) : 1;
    if (fstat(file->fd, &status) == 0 && (file->end.file_size = (uint64_t)status.st_size))
        return find_chain_end(file, path, err);
    make_log_private(file->fd, path, status.st_mode);
    if (file->part == 1)
        return RESULT_OK;
    /* A crash in the middle of a rotation leaves the chain's end in the last part. */
    TRY(log_part_path(path, file->part - 1, &last_part, err));
    return find_chain_end(file, last_part.text, err);
}

/* The folder of logs gets a link to a log that lies elsewhere, so that the run's ID finds it. */
static struct result open_chosen_file(struct log_file *file, struct error *err)
{
    const struct log_file_setup *setup = &file->setup;
    bool is_printed = span_is(span_of(setup->file), "-");
    const char *given = is_printed ? NULL : setup->file;
    struct path logs;

    /* With sinks there is a file too, since a sink needs one to catch up from. */
    if (is_printed && !setup->config->sinks)
        return open_for_records(file, NULL, err);
    file->rotates = !given;
    file->echoes = is_printed;
    TRY(folder_ensure(FOLDER_STATE, LOGS_FOLDER, &logs, err));
    TRY(open_for_records(
        file, given ? given : arena_printf(&file->arena, "%s/%s" LOG_ENDING, logs.text, setup->run),
        err));
    if (setup->config->sinks && !file->is_regular)
        return error_usage(
            err, "sinks catch up from the log's file, and %s is none; name one, or -", file->name);

    struct path real;
    const char *absolute = realpath(file->name, real.text);
    const char *link = arena_printf(&file->arena, "%s/%s" LINK_ENDING, logs.text, setup->run);

    file->path = absolute ? arena_printf(&file->arena, "%s", absolute) : NULL;
    /* Without its path, the log would not be hidden from the sandbox. */
    if (file->arena.failed)
        return error_no_memory(err);
    unlink(link);
    if (given && absolute && symlink(absolute, link) < 0)
        return error_errno(err, "cannot make %s", link);
    return RESULT_OK;
}

static struct result sync_outcome(const struct log_file *file, struct error *err)
{
    errno = file->syncer.failure;
    return errno ? error_errno(err, "cannot write the audit log %s to the disk", file->name)
                 : RESULT_OK;
}

static void check_sync(evutil_socket_t fd, short what, void *context)
{
    struct log_file *file = context;
    struct error err;

    (void)fd, (void)what;
    syncer_poll(&file->syncer);
    if (file->syncer.is_working &&
        evtimer_add(file->sync_check, (&(struct timeval){.tv_usec = SYNC_CHECK_US})) < 0)
        syncer_finish(&file->syncer);
    if (result_failed(sync_outcome(file, &err)) && file->setup.failed)
        MOVE(file->setup.failed)(&err, file->setup.context);
}

struct result log_file_open(const struct log_file_setup *setup, struct log_file **file,
                            struct error *err)
{
    OWNED(log_file_close) struct log_file *opened = calloc(1, sizeof *opened);

    if (!opened)
        return error_no_memory(err);
    opened->setup = *setup;
    opened->fd = -1;
    if (!(opened->sync_check = evtimer_new(setup->loop, check_sync, opened)))
        return error_no_memory(err);
    TRY(seal_key_of_host(setup->config->key_file, SEAL_KEY_MAKE_IF_MISSING, &opened->key, err));
    if (!opened->key.private)
        return error_usage(err, "audit.key_file is a public key; name the private one");
    logs_expire(setup->config);
    TRY(open_chosen_file(opened, err));
    *file = MOVE(opened);
    return RESULT_OK;
}

const char *log_file_path(const struct log_file *file)
{
    return file->path;
}

int log_file_fd(const struct log_file *file)
{
    return file->fd;
}

bool log_file_echoes(const struct log_file *file)
{
    return file->echoes;
}

bool log_file_may_block(const struct log_file *file)
{
    return !file->is_regular || file->echoes;
}

struct log_target log_file_target(const struct log_file *file)
{
    struct log_target target = {
        .name = file->name,
        .end = file->end,
        .rotate_size = file->rotates ? file->setup.config->rotate_size : LOG_NEVER_ROTATES,
        .size_max = file->setup.config->size_max,
    };

    memcpy(target.public_key, file->key.public, sizeof target.public_key);
    return target;
}

bool log_file_sign(const struct log_file *file, struct span before, struct span after,
                   uint8_t signature[SEAL_SIGNATURE_SIZE])
{
    return seal_sign(&file->key, before, after, signature);
}

/* A folder that we may not read cannot be synced. Journalling file systems do so with the file. */
static void sync_folder(struct log_file *file)
{
    AUTO_FREE char *real = realpath(file->name, NULL);
    AUTO_CLOSE int folder = real ? open(dirname(real), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (folder >= 0)
        syncer_add(&file->syncer, folder);
    file->has_new_name = folder < 0;
}

void log_file_sync(struct log_file *file)
{
    if (!file->is_regular)
        return;
    syncer_add(&file->syncer, file->fd);
    if (file->has_new_name)
        sync_folder(file);
    event_active(file->sync_check, EV_TIMEOUT, 0);
}

struct result log_file_rotate(struct log_file *file, struct error *err)
{
    struct path part;

    /* netd asks for this, and must not get a file of the user's renamed. */
    if (!file->rotates)
        return error_set(err, "the audit log %s is not rotated", file->name);
    TRY(log_part_path(file->name, file->part++, &part, err));
    log_file_sync(file);

    int renamed = renameat2(AT_FDCWD, file->name, AT_FDCWD, part.text, RENAME_NOREPLACE);

    if (renamed == 0)
        fd_close(&file->fd);
    if (renamed < 0 || (file->fd = open_to_append(file->name)) < 0 ||
        is_locked_by_another(file->fd))
        return error_errno(err, "cannot rotate the audit log %s", file->name);
    sync_folder(file);
    return RESULT_OK;
}

struct result log_file_finish(struct log_file *file, struct error *err)
{
    log_file_sync(file);
    event_del(file->sync_check);
    syncer_finish(&file->syncer);
    return sync_outcome(file, err);
}

void log_file_close(struct log_file *file)
{
    if (!file)
        return;
    if (file->sync_check)
        event_free(file->sync_check);
    syncer_finish(&file->syncer);
    fd_close(&file->fd);
    seal_key_free(&file->key);
    arena_free(&file->arena);
    free(file);
}
