/* Decides from the table of writers, and from the list of applied files, who could have written a
 * file. */
#include "policy/files/writers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/sha256.h"
#include "policy/files/git_traces.h"
#include "policy/files/writer_table.h"

/* A list of `struct applied_file`. Its name has the format's version. */
#define APPLIED_LIST "applied.1"

enum {
    NS_PER_S = 1000000000,
    TICK_POLL_US = 250,
    TICK_POLLS_MAX = 80,
    APPLIED_FILES_MAX = 1 << 18, /* then they become one entry of the table */
};

struct applied_file {
    uint64_t path_hash;
    uint64_t time;
};

static uint64_t now(void)
{
    return (uint64_t)clock_ns(CLOCK_REALTIME);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* An inode's number is used again, so its time of birth is part of a file's identity. */
static const char *file_identity(struct arena *arena, const char *path)
{
    struct statx status = {0};

    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0)
        return "";
    return arena_printf(arena, "%llu %llu", (unsigned long long)status.stx_ino,
                        (unsigned long long)nanoseconds(status.stx_btime));
}

/* The paths that lead to the file: its own and, if that is a link, its target's. */
static const char **paths_of(struct arena *arena, const char *path)
{
    const char **paths = NULL;
    struct path real;

    if (!path)
        return NULL;
    texts_add(arena, &paths, path);
    if (realpath(path, real.text) && strcmp(real.text, path) != 0)
        texts_add(arena, &paths, arena_printf(arena, "%s", real.text));
    return paths;
}

/* Brings the entries of running sandboxes up to date. */
static struct result read_table(struct writer_table *table, struct error *err)
{
    TRY(writer_table_read(table, err));
    for (struct writer_entry *entry = table->entries; entry; entry = entry->next) {
        if (!entry->id)
            continue;

        bool has_ended = !writer_table_is_held(table, entry->id);

        if (entry->covered_file && entry->own &&
            strcmp(entry->covered_file, file_identity(&table->arena, entry->own[0])) != 0) {
            entry->own = NULL;
            table->has_changed = true;
        }
        if (has_ended) {
            entry->id = 0;
            entry->end = now();
            entry->covered_file = NULL;
            table->has_changed = true;
        }
    }
    return RESULT_OK;
}

/* Files get their times from the coarse clock. Until that has passed an end that was just noted, a
 * file that the user makes would seem to be from before it. */
static struct result save_ends(struct writer_table *table, struct error *err)
{
    uint64_t noted = table->has_changed ? now() : 0;

    TRY(writer_table_save(table, err));
    fd_close(&table->lock);
    for (int i = 0; i < TICK_POLLS_MAX && (uint64_t)clock_ns(CLOCK_REALTIME_COARSE) <= noted; i++)
        usleep(TICK_POLL_US);
    return RESULT_OK;
}

struct result writer_begin(struct writer *writer, const struct write_access *access,
                           struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};

    if (!access->folders && !access->is_everywhere)
        return RESULT_OK;
    TRY(writer_table_lock(&table, true, err));
    TRY(read_table(&table, err));

    struct writer_entry entry = {.id = now(),
                                 .own = paths_of(&table.arena, access->own_file),
                                 .start = (uint64_t)clock_ns(CLOCK_REALTIME_COARSE)};

    TRY(writer_table_hold(&table, entry.id, &writer->lock, err));
    writer->id = entry.id;
    TEXTS_FOREACH (folder, access->folders) {
        entry.folder = folder;
        writer_table_add(&table, entry);
    }
    if (access->is_everywhere) {
        entry.folder = NULL;
        entry.covered_file = entry.own ? file_identity(&table.arena, access->own_file) : NULL;
        writer_table_add(&table, entry);
    }
    return writer_table_save(&table, err);
}

static struct result note_ends(struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};

    TRY(writer_table_lock(&table, true, err));
    TRY(read_table(&table, err));
    return save_ends(&table, err);
}

void writer_end(struct writer *writer)
{
    struct error err;

    if (!writer->id)
        return;
    writer->id = 0;
    fd_close(&writer->lock);
    if (result_failed(note_ends(&err)))
        notice("%s", err.text); /* the end is noted later, which errs on the safe side */
}

static uint64_t hash_path(const char *path)
{
    struct sha256 digest = sha256_of(span_of(path));
    uint64_t hash;

    memcpy(&hash, digest.bytes, sizeof hash);
    return hash;
}

static struct result move_applied_to_table(struct writer_table *table, int list, struct error *err)
{
    struct applied_file first = {0};

    if (pread(list, &first, sizeof first, 0) < 0)
        return error_errno(err, "cannot read the list in %s", table->folder.text);
    TRY(read_table(table, err));
    writer_table_add(table, (struct writer_entry){.start = first.time - NS_PER_S, .end = now()});
    return writer_table_save(table, err);
}

struct result writers_note_applied(const char *path, bool must_sync, struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};
    struct path name;

    TRY(writer_table_lock(&table, true, err));
    TRY(path_format(&name, err, "%s/" APPLIED_LIST, table.folder.text));

    AUTO_CLOSE int list = open(name.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct applied_file file = {.path_hash = hash_path(path), .time = now()};
    /* A record that a full disk has cut short is overwritten. */
    off_t count = list < 0 ? 0 : lseek(list, 0, SEEK_END) / (off_t)sizeof file;

    if (count >= APPLIED_FILES_MAX) {
        TRY(move_applied_to_table(&table, list, err));
        count = ftruncate(list, 0) == 0 ? 0 : count;
    }
    if (list < 0 || lseek(list, count * (off_t)sizeof file, SEEK_SET) < 0 ||
        result_failed(fd_write_all(list, span_bytes(&file, sizeof file))) ||
        (must_sync && (fdatasync(list) < 0 || result_failed(file_sync_name(name.text)))))
        return error_errno(err, "cannot write %s", name.text);
    return RESULT_OK;
}

static struct result was_applied(struct writer_table *table, const char *const *paths,
                                 uint64_t since, bool *found, struct error *err)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    struct applied_file file;

    if (result_failed(file_read(arena_printf(&table->arena, "%s/" APPLIED_LIST, table->folder.text),
                                2 * sizeof file * APPLIED_FILES_MAX, &list, err)))
        return result_from(errno == ENOENT);
    TEXTS_FOREACH (path, paths) {
        uint64_t hash = hash_path(path);

        for (size_t at = 0; at + sizeof file <= list.len; at += sizeof file) {
            memcpy(&file, list.data + at, sizeof file);
            *found |= file.path_hash == hash && file.time > since;
        }
    }
    return RESULT_OK;
}

/* Whether this user could change the file, or put another in its place. */
static bool user_could_write(struct arena *arena, const char *path)
{
    for (const char *end = strchr(path, '\0'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const char *part = end == path ? "/" : arena_printf(arena, "%.*s", (int)(end - path), path);
        struct stat status;

        if (lstat(part, &status) < 0 || status.st_uid == geteuid() ||
            (!S_ISLNK(status.st_mode) && access(part, W_OK) == 0))
            return true;
    }
    return false;
}

static uint64_t end_of(const struct writer_entry *entry)
{
    return entry->id ? UINT64_MAX : entry->end;
}

/* Whether the file was last changed after the time `start`, and made before `end`. */
static bool changed_between(const char *path, uint64_t start, uint64_t end)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_CTIME | STATX_BTIME, &status) < 0)
        return true;
    return nanoseconds(status.stx_ctime) >= start &&
           (!(status.stx_mask & STATX_BTIME) || nanoseconds(status.stx_btime) <= end);
}

static bool times_overlap(const struct writer_entry *entry, const char *path)
{
    return changed_between(path, entry->start, end_of(entry));
}

static bool entry_could_write(const struct writer_entry *entry, const char *path, uint64_t since,
                              bool is_users)
{
    if ((!entry->id && entry->end < since) || texts_contain(entry->own, span_of(path)))
        return false;
    if (entry->folder)
        return path_within(path, entry->folder);
    /* Without a look at its times, one `wrap` would put every later Sandboxfile in doubt. */
    return is_users && (entry->id || since || times_overlap(entry, path));
}

/* When sandboxes could last write to the git folder, if one could before the time `before`; else 0.
 * A commit may wait for any time, so each entry counts. */
static uint64_t last_git_access(struct writer_table *table, const struct git_trace *git,
                                uint64_t before)
{
    bool is_users = user_could_write(&table->arena, git->git_folder);
    bool was_in_time = false;
    uint64_t last = 0;

    for (const struct writer_entry *entry = table->entries; entry; entry = entry->next) {
        uint64_t end = end_of(entry);

        if (entry->folder ? !path_within(git->git_folder, entry->folder)
                          : !is_users || end < git->created)
            continue;
        was_in_time |= entry->start <= before;
        last = end > last ? end : last;
    }
    return was_in_time ? last : 0;
}

/* Whether the host's git could have checked out, at `path`, what a sandbox has committed. */
static bool could_come_through_git(struct writer_table *table, const char *path, uint64_t since)
{
    uint64_t made = file_made_at(path);

    if (made < since)
        return false;
    for (const struct git_trace *git = git_traces_above(&table->arena, path); git;
         git = git->next) {
        uint64_t last_access = last_git_access(table, git, made);
        /* Then an editor may have put a new file in the place of git's. */
        bool has_host_switched = git->tree_switched > last_access && git->tree_switched > since;

        if (last_access && (git->index_written >= made || (since && has_host_switched)))
            return true;
    }
    return false;
}

struct result writers_could_write(const char *path, struct read_times read, bool *could_write,
                                  struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};
    const char **paths = paths_of(&table.arena, path);

    *could_write = false;
    TRY(writer_table_lock(&table, false, err));
    if (table.lock < 0)
        return RESULT_OK;
    TRY(read_table(&table, err));
    TEXTS_FOREACH (each, paths) {
        bool is_users = user_could_write(&table.arena, each);

        for (const struct writer_entry *entry = table.entries; entry; entry = entry->next)
            *could_write |= entry_could_write(entry, each, read.latest, is_users);
        *could_write |= could_come_through_git(&table, each, read.latest);
    }
    /* The sandbox's text may come long after the note, as with a merge of what was fetched. */
    TRY(was_applied(&table, paths, read.first, could_write, err));
    return save_ends(&table, err);
}

/* A guest's changes to git's settings are shadowed, unless it has made the repository. */
static bool entry_could_set_remotes(const struct writer_entry *entry, const char *git_folder,
                                    const char *settings)
{
    uint64_t made = file_made_at(git_folder);

    if (made > end_of(entry))
        return false;
    return entry->folder ? path_within(git_folder, entry->folder) && made >= entry->start
                         : file_made_at(settings) >= entry->start || times_overlap(entry, settings);
}

struct result writers_could_set_remotes(const char *git_folder, bool *could_write,
                                        struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};
    const char *settings = arena_printf(&table.arena, "%s/config", git_folder);

    *could_write = false;
    TRY(writer_table_lock(&table, false, err));
    if (table.lock < 0)
        return RESULT_OK;
    TRY(read_table(&table, err));
    for (const struct writer_entry *entry = table.entries; entry; entry = entry->next)
        *could_write |= entry_could_set_remotes(entry, git_folder, settings);
    return save_ends(&table, err);
}

/* In a volume the entry's end does not count, since git may check out a guest's link at any time.
 */
static bool entry_could_link(const struct writer_entry *entry, const char *link, const char *target)
{
    if (!entry->folder)
        return times_overlap(entry, link);
    return path_within(link, entry->folder) && !path_within(target, entry->folder) &&
           changed_between(link, entry->start, UINT64_MAX);
}

struct result writers_could_link(const char *const *links, const char *target, bool *could_link,
                                 struct error *err)
{
    CLEANUP(writer_table_close) struct writer_table table = {.lock = -1};

    *could_link = false;
    if (links)
        TRY(writer_table_lock(&table, false, err));
    if (table.lock < 0)
        return RESULT_OK;
    TRY(read_table(&table, err));
    TEXTS_FOREACH (link, links) {
        const struct writer_entry *first =
            user_could_write(&table.arena, link) ? table.entries : NULL;

        for (const struct writer_entry *entry = first; entry; entry = entry->next)
            *could_link |= entry_could_link(entry, link, target);
    }
    return save_ends(&table, err);
}
