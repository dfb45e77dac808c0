#include "base/home_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"

#define FIELD "file"
/* Has a line "DIGEST PATH" for each file that follows the host's, as it was last brought. */
#define INDEX ".keyweir-files"

enum {
    INDEX_SIZE_MAX = 16 << 20,
    MARKED_SIZE_MAX = 1 << 20,
    DIGEST_LEN = 16,
};

void home_file_encode(struct buffer *list, const struct home_file *file)
{
    size_t start = nv_begin(list, FIELD);

    nv_add_text(list, "path", file->path);
    nv_add_bytes(list, "content", file->content);
    nv_add_number(list, "is_executable", file->is_executable);
    nv_add_number(list, "action", file->action);
    nv_add_text(list, "mark", file->mark);
    nv_end(list, start);
}

static bool next_file(struct nv_iterator *files, struct home_file *file)
{
    struct nv_reader in;

    if (!nv_next_list(files, &in))
        return false;
    *file = (struct home_file){.path = nv_text(&in, "path"),
                               .content = nv_bytes(&in, "content"),
                               .is_executable = nv_flag(&in, "is_executable"),
                               .mark = nv_optional_text(&in, "mark"),
                               .action = nv_number(&in, "action", HOME_FILE_ACTION_LAST)};
    return !in.failed;
}

/* FNV-1a. It only has to notice the user's edits. */
static uint64_t digest_of(const struct home_file *file)
{
    uint64_t digest = 0xcbf29ce484222325 ^ file->is_executable;

    for (size_t i = 0; i < file->content.len; i++)
        digest = (digest ^ (uint8_t)file->content.data[i]) * 0x100000001b3;
    return digest;
}

static bool is_there(const char *path, const char *mark)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error ignored;
    struct stat status;

    if (!mark)
        return access(path, F_OK) == 0;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           !result_failed(file_read(path, MARKED_SIZE_MAX, &bytes, &ignored)) &&
           span_find(buffer_span(&bytes), span_of(mark));
}

static struct result put(const char *home, const struct home_file *file, struct error *err)
{
    struct path path;
    struct path folder;
    struct path draft;

    TRY(path_format(&path, err, "%s/%s", home, file->path));
    if (file->action == HOME_FILE_REMOVE && file->mark && !is_there(path.text, file->mark))
        return RESULT_OK;
    if (file->action == HOME_FILE_REMOVE)
        return unlink(path.text) == 0 || errno == ENOENT || errno == ENOTDIR
                   ? RESULT_OK
                   : error_errno(err, "cannot remove %s", path.text);
    if (file->action == HOME_FILE_CREATE && is_there(path.text, file->mark))
        return RESULT_OK;
    TRY(path_format(&folder, err, "%.*s", (int)(strrchr(path.text, '/') - path.text), path.text));
    TRY(folder_make(folder.text, 0700, err));
    /* Sandboxes that share a home may start at once. */
    TRY(path_format(&draft, err, "%s/.keyweir-draft-XXXXXX", folder.text));

    AUTO_CLOSE int fd = mkostemp(draft.text, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path.text);
    if (fchmod(fd, file->is_executable ? 0700 : 0600) == 0 &&
        !result_failed(fd_write_all(fd, file->content)) && rename(draft.text, path.text) == 0)
        return RESULT_OK;
    error_errno(err, "cannot write %s", path.text);
    unlink(draft.text);
    return RESULT_FAILED;
}

/* The lines come in the same order in each run, so the search starts after the last hit. */
static bool index_has(struct span index, size_t *position, struct span text)
{
    const char *found = span_find(span_after(index, *position), text);

    if (!found && !(found = span_find(index, text)))
        return false;
    *position = (size_t)(found - index.data);
    return true;
}

static void remove_dropped_files(const char *home, struct span old_index, struct span index)
{
    size_t position = 0;
    struct error ignored;
    struct path ending;
    struct path path;

    while (old_index.len) {
        struct span name = span_after(span_split(&old_index, '\n'), DIGEST_LEN + 1);

        if (!result_failed(path_format(&ending, &ignored, " %.*s\n", SPAN_FORMAT(name))) &&
            !index_has(index, &position, span_of(ending.text)) &&
            !result_failed(path_format(&path, &ignored, "%s/%.*s", home, SPAN_FORMAT(name))))
            unlink(path.text);
    }
}

static void read_index(const char *home, struct buffer *index)
{
    struct error ignored;
    struct stat status;
    struct path path;

    if (!result_failed(path_format(&path, &ignored, "%s/" INDEX, home)) &&
        stat(path.text, &status) == 0 && S_ISREG(status.st_mode) &&
        result_failed(file_read(path.text, INDEX_SIZE_MAX, index, &ignored)))
        index->len = 0;
}

struct result home_files_write(struct span list, const char *home, struct error *err)
{
    CLEANUP(buffer_free) struct buffer old_index = {0};
    CLEANUP(buffer_free) struct buffer index = {0};
    struct nv_reader in = nv_read(list);
    struct result result = RESULT_OK;
    struct home_file file;
    size_t position = 0;

    read_index(home, &old_index);
    for (struct nv_iterator files = nv_each(&in, FIELD); next_file(&files, &file);) {
        size_t line_start = index.len;

        if (file.action == HOME_FILE_FOLLOW) {
            buffer_printf(&index, "%0*" PRIx64 " %s\n", DIGEST_LEN, digest_of(&file), file.path);
            if (index_has(buffer_span(&old_index), &position,
                          span_after(buffer_span(&index), line_start)))
                file.action = HOME_FILE_CREATE;
        }
        if (result_failed(put(home, &file, err)))
            result = RESULT_FAILED;
    }
    if (in.failed || index.failed)
        return error_set(err, "the list of files for the home folder cannot be read");
    /* After a failure the old index stays, so that the next run tries again. */
    if (result_failed(result) || span_equal(buffer_span(&old_index), buffer_span(&index)))
        return result;
    remove_dropped_files(home, buffer_span(&old_index), buffer_span(&index));
    return put(home, &(struct home_file){.path = INDEX, .content = buffer_span(&index)}, err);
}
