/* Stores a sink's position in a log, in a file that is named by the hash of the sink and the
 * log. */
#include "audit/sink_progress.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/file.h>

#include "audit/store.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"

#define PROGRESS_FORMAT "{s:i, s:s, s:i, s:I, s:I, s:"

enum {
    HASH_TEXT_SIZE = 2 * SHA256_DIGEST_LENGTH + 1,
    ENDING_SIZE = 80, /* enough for the `prev` field of a record */
};

static void hash_as_hex(struct span bytes, char hex[HASH_TEXT_SIZE])
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)bytes.data, bytes.len, digest);
    text_as_hex(&text, span_bytes(digest, sizeof digest));
    span_to_string(buffer_span(&text), hex, HASH_TEXT_SIZE);
}

/* The progress of a tenant's log is kept in that tenant's state folder, whoever asks. */
static struct result progress_file(const char *log, const char *sink, struct path *file,
                                   struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_FREE char *real = realpath(log, NULL);
    struct path folder;
    char name[HASH_TEXT_SIZE];

    TRY(real ? folder_ensure(FOLDER_STATE, "", &folder, err)
             : error_errno(err, "cannot read %s", log));

    AUTO_FREE char *state = realpath(folder.text, NULL);
    const char *inner =
        state ? path_within(real, arena_printf(&arena, "%s/" TENANTS_FOLDER, state)) : NULL;

    TRY(inner && *inner ? path_format(&folder, err, "%s/" TENANTS_FOLDER "/%.*s/" PROGRESS_FOLDER,
                                      state, (int)strcspn(inner + 1, "/"), inner + 1)
                        : path_format(&folder, err, "%s/" PROGRESS_FOLDER, folder.text));
    TRY(folder_make(folder.text, 0700, err));
    hash_as_hex(span_of(arena_printf(&arena, "%s %s", sink, real)), name);
    return path_format(file, err, "%s/%.32s", folder.text, name);
}

/* Hashes the last bytes before `position`. They hold a hash of all earlier lines, so they tell
 * the log from another file that has replaced it. */
static void hash_ending(const char *log, struct log_position position, char hex[HASH_TEXT_SIZE])
{
    AUTO_CLOSE int fd = open(log_file_at(log, position).text, O_RDONLY | O_CLOEXEC);
    char ending[ENDING_SIZE];
    size_t size = position.offset < sizeof ending ? position.offset : sizeof ending;

    hash_as_hex(
        span_bytes(ending, pread(fd, ending, size, (off_t)(position.offset - size)) == (ssize_t)size
                               ? size
                               : 0),
        hex);
}

/* If the stored position is unreadable or stale, shipping starts from the beginning. That
 * repeats records, but loses none. */
static void load_position(struct sink_progress *progress)
{
    json_auto_t *stored = json_loadfd(progress->lock, JSON_DISABLE_EOF_CHECK, NULL);
    json_t *start = NULL;
    const char *ending;
    json_int_t offset;
    json_int_t lines;
    int version;
    int parts;

    if (json_unpack(stored, PROGRESS_FORMAT "o}", "v", &version, "ending", &ending, "parts", &parts,
                    "offset", &offset, "lines", &lines, "start", &start) < 0 ||
        version != 1)
        return;

    struct log_position position = {.parts_before = (unsigned)parts,
                                    .offset = (uint64_t)offset,
                                    .lines_before = (uint64_t)lines};
    char found[HASH_TEXT_SIZE];

    hash_ending(progress->log, position, found);
    if (strcmp(ending, found) != 0 || (parts && log_current_part(progress->log) <= (unsigned)parts))
        return;
    progress->position = position;
    progress->start = json_is_object(start) ? json_incref(start) : NULL;
}

struct result progress_open(const char *log, const char *sink, struct sink_progress *progress,
                            struct error *err)
{
    *progress = (struct sink_progress){.lock = -1, .log = log};
    TRY(progress_file(log, sink, &progress->file, err));
    if ((progress->lock = open(progress->file.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot write %s", progress->file.text);
    /* On a file system without locks, two senders at once would only repeat records. */
    if (flock(progress->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        fd_close(&progress->lock);
    else
        load_position(progress);
    return RESULT_OK;
}

struct result progress_save(const struct sink_progress *progress, struct error *err)
{
    const struct log_position *position = &progress->position;
    char ending[HASH_TEXT_SIZE];

    hash_ending(progress->log, *position, ending);

    json_auto_t *stored =
        json_pack(PROGRESS_FORMAT "O?}", "v", 1, "ending", ending, "parts",
                  (int)position->parts_before, "offset", (json_int_t)position->offset, "lines",
                  (json_int_t)position->lines_before, "start", progress->start);
    AUTO_FREE char *text = json_dumps(stored, JSON_COMPACT);

    if (!text || lseek(progress->lock, 0, SEEK_SET) < 0 ||
        result_failed(fd_write_all(progress->lock, span_of(text))))
        return error_errno(err, "cannot write %s", progress->file.text);
    return RESULT_OK;
}

void progress_close(struct sink_progress *progress)
{
    fd_close(&progress->lock);
    json_decref(MOVE(progress->start));
}

bool progress_is_complete(const char *log, const char *sink)
{
    CLEANUP(progress_close) struct sink_progress progress = {.lock = -1};
    struct error ignored;
    struct span line;

    if (result_failed(progress_open(log, sink, &progress, &ignored)) || progress.lock < 0)
        return false;

    CLEANUP(log_lines_close) struct log_lines lines = {.log = log, .position = progress.position};

    return !result_failed(log_lines_next(&lines, &line, &ignored)) && !line.data;
}

void progress_forget(const char *log, const char *sink)
{
    struct error ignored;
    struct path file;

    if (!result_failed(progress_file(log, sink, &file, &ignored)))
        unlink(file.text);
}
