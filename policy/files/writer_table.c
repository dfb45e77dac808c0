/* The table is one name-value list. In the lock file beside it, the first byte guards the table,
 * and each running sandbox locks the byte at its ID. */
#include "policy/files/writer_table.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/nvlist.h"
#include "policy/files/writers.h"

enum {
    FORMAT_VERSION = 1,
    TABLE_SIZE_MAX = 256 << 20,
    /* Beyond these, the oldest of those that have ended are merged into a wider one. */
    VOLUME_ENTRIES_MAX = 1024,
    EVERYWHERE_ENTRIES_MAX = 256,
};

static struct flock byte_lock(uint64_t offset)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t)offset, .l_len = 1};
}

static int open_lock(const struct writer_table *table, int flags)
{
    struct error ignored;
    struct path path;

    if (result_failed(path_format(&path, &ignored, "%s/lock", table->folder.text)))
        return -1;
    return open(path.text, O_RDWR | O_CLOEXEC | flags, 0600);
}

struct result writer_table_lock(struct writer_table *table, bool may_create, struct error *err)
{
    /* A tenant's volume may hold a Sandboxfile of the daemon's user. */
    const char *host_state = getenv(HOST_STATE_VARIABLE);
    struct flock guard = byte_lock(0);

    if (host_state)
        TRY(path_format(&table->folder, err, "%s/" WRITERS_FOLDER, host_state));
    else if (result_failed(folder_path(FOLDER_STATE, WRITERS_FOLDER, &table->folder, err)))
        return result_from(!may_create);
    if (may_create)
        TRY(folder_make(table->folder.text, 0700, err));
    table->lock = open_lock(table, may_create ? O_CREAT : 0);
    if (table->lock < 0 && !may_create && access(table->folder.text, F_OK) < 0)
        return RESULT_OK;
    if (table->lock < 0)
        table->lock = open_lock(table, O_CREAT);
    if (table->lock < 0 || TEMP_FAILURE_RETRY(fcntl(table->lock, F_OFD_SETLKW, &guard)) < 0)
        return error_errno(err, "cannot lock %s", table->folder.text);
    return RESULT_OK;
}

struct result writer_table_hold(const struct writer_table *table, uint64_t id, int *lock,
                                struct error *err)
{
    AUTO_CLOSE int fd = open_lock(table, 0);
    struct flock own = byte_lock(id);

    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &own) < 0)
        return error_errno(err, "cannot lock %s", table->folder.text);
    *lock = fd_move(&fd);
    return RESULT_OK;
}

bool writer_table_is_held(const struct writer_table *table, uint64_t id)
{
    struct flock probe = byte_lock(id);

    return fcntl(table->lock, F_OFD_GETLK, &probe) < 0 || probe.l_type != F_UNLCK;
}

static const char *table_path(struct writer_table *table)
{
    return arena_printf(&table->arena, "%s/table", table->folder.text);
}

struct result writer_table_read(struct writer_table *table, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct writer_entry **end = &table->entries;
    const char *path = table_path(table);
    struct nv_reader item;

    if (result_failed(file_read(path, TABLE_SIZE_MAX, &bytes, err)))
        return result_from(errno == ENOENT && !table->arena.failed);

    struct nv_reader in = nv_read(arena_copy(&table->arena, buffer_span(&bytes)));

    if (nv_number(&in, "version", UINT64_MAX) != FORMAT_VERSION)
        nv_fail(&in);
    for (struct nv_iterator each = nv_each(&in, "entry"); nv_next_list(&each, &item);) {
        if (!(*end = arena_alloc(&table->arena, sizeof **end)))
            break;
        **end = (struct writer_entry){.id = nv_number(&item, "id", INT64_MAX),
                                      .folder = nv_optional_text(&item, "folder"),
                                      .own = nv_texts(&item, "own", &table->arena),
                                      .covered_file = nv_optional_text(&item, "covered_file"),
                                      .start = nv_number(&item, "start", UINT64_MAX),
                                      .end = nv_number(&item, "end", UINT64_MAX)};
        end = &(*end)->next;
    }
    if (table->arena.failed)
        return error_no_memory(err);
    if (in.failed)
        return error_set(err,
                         "%s is damaged, or from a newer keyweir; check your Sandboxfiles for "
                         "changes that a sandbox made, and remove it",
                         path);
    return RESULT_OK;
}

void writer_table_add(struct writer_table *table, struct writer_entry entry)
{
    struct writer_entry *copy = arena_alloc(&table->arena, sizeof *copy);

    if (!copy)
        return;
    *copy = entry;
    copy->next = table->entries;
    table->entries = copy;
    table->has_changed = true;
}

static bool have_same_own(const struct writer_entry *one, const struct writer_entry *other)
{
    TEXTS_FOREACH (path, one->own)
        if (!texts_contain(other->own, span_of(path)))
            return false;
    return texts_count(one->own) == texts_count(other->own);
}

/* Takes the entry at `link` out of the list, and widens `kept` to stand for it too. */
static void merge(struct writer_entry *kept, struct writer_entry **link)
{
    const struct writer_entry *gone = *link;

    if (!have_same_own(kept, gone))
        kept->own = NULL;
    if (!span_equal(span_of(kept->folder), span_of(gone->folder)))
        kept->folder = NULL;
    kept->start = gone->start < kept->start ? gone->start : kept->start;
    kept->end = gone->end > kept->end ? gone->end : kept->end;
    *link = gone->next;
}

/* For a volume only the latest end matters, so a project that is run daily has one entry. */
static void merge_repeated_volumes(struct writer_table *table)
{
    for (struct writer_entry *kept = table->entries; kept; kept = kept->next)
        for (struct writer_entry **link = &kept->next; !kept->id && kept->folder && *link;)
            if (!(*link)->id && span_is(span_of((*link)->folder), kept->folder) &&
                have_same_own(kept, *link))
                merge(kept, link);
            else
                link = &(*link)->next;
}

static void merge_oldest(struct writer_table *table, bool of_volumes, size_t max)
{
    struct writer_entry *last = NULL;
    size_t count = 0;

    for (struct writer_entry **link = &table->entries; *link;) {
        bool is_counted = !(*link)->id && ((*link)->folder != NULL) == of_volumes;

        if (is_counted && last && count == max) {
            merge(last, link);
            continue;
        }
        if (is_counted) {
            last = *link;
            count++;
        }
        link = &(*link)->next;
    }
}

struct result writer_table_save(struct writer_table *table, struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    if (table->arena.failed)
        return error_no_memory(err);
    if (!table->has_changed)
        return RESULT_OK;
    merge_repeated_volumes(table);
    merge_oldest(table, true, VOLUME_ENTRIES_MAX);
    merge_oldest(table, false, EVERYWHERE_ENTRIES_MAX);
    nv_add_number(&out, "version", FORMAT_VERSION);
    for (const struct writer_entry *entry = table->entries; entry; entry = entry->next) {
        size_t start = nv_begin(&out, "entry");

        nv_add_number(&out, "id", entry->id);
        nv_add_text(&out, "folder", entry->folder);
        nv_add_texts(&out, "own", entry->own);
        nv_add_text(&out, "covered_file", entry->covered_file);
        nv_add_number(&out, "start", entry->start);
        nv_add_number(&out, "end", entry->end);
        nv_end(&out, start);
    }

    const char *path = table_path(table);

    if (out.failed || table->arena.failed)
        return error_no_memory(err);
    return file_replace(path, buffer_span(&out), 0600, err);
}

void writer_table_close(struct writer_table *table)
{
    fd_close(&table->lock);
    arena_free(&table->arena);
}
