/* Locks, reads and rewrites the file of a refresh token. */
#include "vault/sources/refresh_token.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "vault/sources/source.h"

static struct result set_current(struct refresh_token *token, struct span value, struct error *err)
{
    struct secret *secret = secret_new(value);

    if (!secret)
        return error_set(err, "cannot lock memory for its refresh token; raise the limit that "
                              "'ulimit -l' shows");
    secret_free(token->current);
    token->current = secret;
    return RESULT_OK;
}

static struct result read_current(struct refresh_token *token, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct span value = SPAN("");

    TRY(source_read_line(token->place, token->name, &bytes, &value, err));
    if (token->spent && span_equal(value, secret_bytes(token->spent)))
        return token->current ? RESULT_OK : error_set(err, "its refresh token is spent");
    secret_free(MOVE(token->spent));
    return set_current(token, value, err);
}

struct result refresh_token_open(struct refresh_token *token, const struct secret_place *place,
                                 const char *name, struct error *err)
{
    struct stat status;

    *token = (struct refresh_token){.place = place, .name = name};
    if (!place->location)
        return RESULT_OK;
    token->is_in_file = place->source == SECRET_FROM_FILE && stat(place->location, &status) == 0 &&
                        S_ISREG(status.st_mode);
    return token->is_in_file ? RESULT_OK : read_current(token, err);
}

static void unlock(struct refresh_token *token)
{
    if (token->is_locked)
        close(token->file);
    token->is_locked = false;
}

void refresh_token_free(struct refresh_token *token)
{
    unlock(token);
    secret_free(MOVE(token->current));
    secret_free(MOVE(token->spent));
}

/* Another program may have replaced the file since it was opened. */
static bool is_still_at(int file, const char *path)
{
    struct stat opened;
    struct stat named;

    return fstat(file, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

/* Writes in place, because a new file would have neither the lock nor the mount that hides it from
 * a wrapped command. Line feeds overwrite the rest of a longer old token, so that a crash leaves no
 * part of it. */
static void write_current(struct refresh_token *token)
{
    CLEANUP(buffer_free) struct buffer padded = {0};
    struct span value = secret_bytes(token->current);

    if (token->write_errno)
        return;
    buffer_add(&padded, value);
    for (off_t end = lseek(token->file, 0, SEEK_END); !padded.failed && (off_t)padded.len < end;)
        buffer_add(&padded, SPAN("\n"));
    if (padded.failed)
        token->write_errno = ENOMEM;
    else if (lseek(token->file, 0, SEEK_SET) < 0 ||
             result_failed(fd_write_all(token->file, buffer_span(&padded))) ||
             ftruncate(token->file, (off_t)value.len) < 0 || fsync(token->file) < 0)
        token->write_errno = errno;
    else
        secret_free(MOVE(token->spent));
}

struct result refresh_token_take_turn(struct refresh_token *token, bool *must_wait,
                                      struct error *err)
{
    *must_wait = false;
    if (!token->is_in_file)
        return RESULT_OK;

    const char *path = token->place->location;
    AUTO_CLOSE int file = open(path, O_RDWR | O_CLOEXEC);

    /* A token that is never replaced may well be in a read-only file. */
    token->write_errno = file < 0 ? errno : 0;
    if (file < 0 && (file = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot read %s", path);
    unlock(token);
    /* NFS gives no exclusive lock on a file that is only open for reading. */
    if (flock(file, LOCK_EX | LOCK_NB) < 0 &&
        (errno != EBADF || flock(file, LOCK_SH | LOCK_NB) < 0)) {
        *must_wait = errno == EWOULDBLOCK;
        return *must_wait ? RESULT_OK : error_errno(err, "cannot lock %s", path);
    }
    *must_wait = !is_still_at(file, path);
    if (*must_wait)
        return RESULT_OK;
    TRY(read_current(token, err));
    token->file = fd_move(&file);
    token->is_locked = token->has_turn = true;
    if (token->spent)
        write_current(token);
    return RESULT_OK;
}

struct result refresh_token_replace(struct refresh_token *token, struct span next,
                                    struct error *err)
{
    if (token->is_in_file && !token->spent)
        token->spent = MOVE(token->current);
    TRY(set_current(token, next, err));
    if (!token->is_in_file) {
        notice(
            "the refresh token in %s was replaced by its service, and the new one lasts for this "
            "run only; keep it in a regular file instead",
            token->place->location);
        return RESULT_OK;
    }
    write_current(token);
    if (token->spent)
        notice("cannot keep the new refresh token in %s: %s; fix that before this run ends",
               token->place->location, strerror(token->write_errno));
    return RESULT_OK;
}

void refresh_token_end_turn(struct refresh_token *token)
{
    /* While the file holds a spent token, the lock stays, so that no other sandbox sends that
     * token. */
    if (!token->spent)
        unlock(token);
    token->has_turn = false;
}

struct result refresh_token_keep(struct refresh_token *token, struct error *err)
{
    bool must_wait;

    if (token->spent && !result_failed(refresh_token_take_turn(token, &must_wait, err)))
        refresh_token_end_turn(token);
    if (!token->spent)
        return RESULT_OK;
    return error_set(err,
                     "secret '%s': its new refresh token could not be written to %s, and the one "
                     "there is spent; make the file writable, and put a new token in it",
                     token->name, token->place->location);
}
