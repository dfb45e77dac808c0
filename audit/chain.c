#include "audit/chain.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "audit/store.h"
#include "base/file.h"
#include "base/text.h"

enum {
    KEPT_CAPACITY = 256 << 10
};

static void hash_line(struct chain *chain, struct span line)
{
    if (!EVP_DigestInit_ex2(chain->hasher, chain->sha256, NULL) ||
        !EVP_DigestUpdate(chain->hasher, line.data, line.len) ||
        !EVP_DigestFinal_ex(chain->hasher, chain->previous, NULL))
        chain->pending.failed = true;
}

/* A line that a crash cut short is kept, and chained like any other. */
static struct result continue_file(struct chain *chain, int fd, size_t size, struct error *err)
{
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return error_errno(err, "cannot read the end of %s", chain->name);

    bool is_log = span_starts_with(span_bytes(bytes, size), span_first(SPAN("{\"v\":"), size));
    size_t end = size - (bytes[size - 1] == '\n');
    const char *newline = is_log ? memrchr(bytes, '\n', end) : NULL;

    if (is_log)
        hash_line(chain, span_after(span_bytes(bytes, end), newline ? newline + 1 - bytes : 0));
    munmap(bytes, size);
    if (!is_log)
        return error_usage(err,
                           "%s is not an audit log, so nothing was added to it; name another "
                           "file with --audit",
                           chain->name);
    if (end == size)
        buffer_add(&chain->pending, SPAN("\n"));
    chain->line_start = chain->pending.len;
    return RESULT_OK;
}

/* A crash in the midst of a rotation leaves the chain's end in the last part. */
static struct result continue_parts(struct chain *chain, struct error *err)
{
    struct path last;

    TRY(log_part_path(chain->name, chain->part - 1, &last, err));

    AUTO_CLOSE int fd = open(last.text, O_RDONLY | O_CLOEXEC);

    return continue_file(chain, fd, (size_t)lseek(fd, 0, SEEK_END), err);
}

static int open_to_append(const char *path)
{
    struct stat status;

    /* If we could read a pipe ourselves, we would never learn that its reader has gone. */
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    return open(path, O_RDWR | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0600);
}

/* An empty file that the user created beforehand may have any mode. */
static void make_log_private(int fd, const char *path, mode_t mode)
{
    if (fchmod(fd, 0600) < 0 && mode & S_IROTH)
        notice("anyone can read the audit log %s, and its mode cannot be changed: %s", path,
               strerror(errno));
}

struct result chain_open(struct chain *chain, const char *path, bool rotates, struct error *err)
{
    struct stat status;

    *chain = (struct chain){
        .fd = path ? open_to_append(path) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
        .name = path ? path : "standard output",
    };
    if (chain->fd < 0 || fstat(chain->fd, &status) < 0)
        return error_errno(err, "cannot open the audit log %s", chain->name);
    chain->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    chain->hasher = EVP_MD_CTX_new();
    if (!chain->sha256 || !chain->hasher)
        return error_no_memory(err);
    chain->is_file = S_ISREG(status.st_mode);
    if (!path || !chain->is_file)
        return RESULT_OK;
    chain->has_new_name = true;
    if (flock(chain->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_usage(err,
                           "another run is writing %s; give this one its own file with "
                           "--audit",
                           path);
    chain->part = rotates ? log_current_part(path) : 1;
    if (fstat(chain->fd, &status) == 0 && (chain->size = (uint64_t)status.st_size))
        return continue_file(chain, chain->fd, chain->size, err);
    make_log_private(chain->fd, path, status.st_mode);
    return chain->part > 1 ? continue_parts(chain, err) : RESULT_OK;
}

static void add_ending(const struct chain *chain, struct buffer *out)
{
    buffer_add(out, SPAN(",\"prev\":\""));
    text_as_hex(out, span_bytes(chain->previous, sizeof chain->previous));
    buffer_add(out, SPAN("\"}"));
}

void chain_end_seal(struct chain *chain, const struct seal_key *key)
{
    CLEANUP(buffer_free) struct buffer after = {0};
    struct buffer *out = &chain->pending;
    uint8_t signature[SEAL_SIGNATURE_SIZE] = {0};

    buffer_add(out, SPAN(SEAL_KEY_FIELD));
    text_as_hex(out, span_bytes(key->public, sizeof key->public));
    buffer_add(out, SPAN(SEAL_SIGNATURE_FIELD));
    buffer_add(&after, SPAN("\""));
    add_ending(chain, &after);
    out->failed |= after.failed || !seal_sign(key, span_after(buffer_span(out), chain->line_start),
                                              buffer_span(&after), signature);
    text_as_hex(out, span_bytes(signature, sizeof signature));
    buffer_add(out, SPAN("\""));
    chain_end_line(chain);
    chain->has_new_seal = true;
}

void chain_end_line(struct chain *chain)
{
    struct buffer *out = &chain->pending;

    add_ending(chain, out);
    hash_line(chain, span_after(buffer_span(out), chain->line_start));
    buffer_add(out, SPAN("\n"));
    chain->line_start = out->len;
}

/* A folder that we may not read cannot be synced. Journalling file systems do so with the file. */
static void sync_folder(struct chain *chain)
{
    AUTO_FREE char *real = realpath(chain->name, NULL);
    AUTO_CLOSE int folder = real ? open(dirname(real), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (folder >= 0)
        syncer_add(&chain->syncer, folder);
    chain->has_new_name = folder < 0;
}

static struct result sync_outcome(const struct chain *chain, struct error *err)
{
    errno = chain->syncer.failure;
    return errno ? error_errno(err, "cannot write the audit log %s to the disk", chain->name)
                 : RESULT_OK;
}

struct result chain_check_sync(struct chain *chain, struct error *err)
{
    syncer_poll(&chain->syncer);
    return sync_outcome(chain, err);
}

struct result chain_await_sync(struct chain *chain, struct error *err)
{
    syncer_finish(&chain->syncer);
    return sync_outcome(chain, err);
}

struct result chain_write(struct chain *chain, struct error *err)
{
    errno = ENOMEM;
    if (chain->pending.failed ||
        result_failed(fd_write_all(chain->fd, buffer_span(&chain->pending))))
        return error_errno(err, "cannot write the audit log %s", chain->name);
    if (chain->echoes && result_failed(fd_write_all(STDOUT_FILENO, buffer_span(&chain->pending))))
        return error_errno(err, "cannot write the audit log to standard output");
    chain->size += chain->pending.len;
    chain->pending.len = chain->line_start = 0;
    if (chain->pending.capacity > KEPT_CAPACITY)
        buffer_free(&chain->pending);
    if (chain->has_new_seal && chain->is_file) {
        syncer_add(&chain->syncer, chain->fd);
        if (chain->has_new_name)
            sync_folder(chain);
    }
    chain->has_new_seal = false;
    return RESULT_OK;
}

struct result chain_rotate(struct chain *chain, struct error *err)
{
    struct path part;

    TRY(log_part_path(chain->name, chain->part++, &part, err));

    int renamed = renameat2(AT_FDCWD, chain->name, AT_FDCWD, part.text, RENAME_NOREPLACE);

    if (renamed == 0)
        fd_close(&chain->fd);
    if (renamed < 0 || (chain->fd = open_to_append(chain->name)) < 0 ||
        (flock(chain->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK))
        return error_errno(err, "cannot rotate the audit log %s", chain->name);
    chain->size = 0;
    sync_folder(chain);
    return RESULT_OK;
}

void chain_close(struct chain *chain)
{
    syncer_finish(&chain->syncer);
    fd_close(&chain->fd);
    buffer_free(&chain->pending);
    EVP_MD_CTX_free(chain->hasher);
    EVP_MD_free(chain->sha256);
}
