/* Each result is a file that is named by its key. A label beside it says what it is for, and the
 * label's time says when it was last used. */
#include "vm-launcher/store/image/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/nvlist.h"
#include "base/sha256.h"

#define LABEL_ENDING ".label"

enum {
    LABEL_VERSION = 1,
    LABEL_SIZE_MAX = 64 << 10,
    RESULTS_MAX = 32,
    SAME_PURPOSE_MAX = 3,
    UNUSED_MAX_S = 30 * 24 * 60 * 60,
};

struct setup_key setup_key_of(struct span inputs)
{
    struct sha256 digest = sha256_of(inputs);
    struct setup_key key;

    for (size_t i = 0; i < sizeof key.text / 2; i++)
        snprintf(key.text + 2 * i, 3, "%02x", digest.bytes[i]);
    return key;
}

static bool is_key(const char *text)
{
    size_t len = strspn(text, "0123456789abcdef");

    return len == sizeof(struct setup_key) - 1 && !text[len];
}

/* Empty if there is no state folder. */
static struct path path_of(const char *key, const char *ending)
{
    struct error ignored;
    struct path path;

    if (result_failed(folder_path(FOLDER_STATE, SETUP_RESULTS_FOLDER, &path, &ignored)) ||
        result_failed(path_format(&path, &ignored, "%s/%s%s", path.text, key, ending)))
        path.text[0] = '\0';
    return path;
}

int setup_result_open(struct setup_key key)
{
    int fd = open(path_of(key.text, "").text, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        utimensat(AT_FDCWD, path_of(key.text, LABEL_ENDING).text, NULL, 0);
    return fd;
}

bool setup_result_remove(const char *key)
{
    if (!is_key(key) || unlink(path_of(key, "").text) < 0)
        return false;
    unlink(path_of(key, LABEL_ENDING).text);
    return true;
}

static struct setup_result describe(const char *key, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer label = {0};
    struct setup_result result = {.key = key, .purpose = ""};
    struct error ignored;
    struct stat status;

    if (stat(path_of(key, "").text, &status) == 0)
        result.size = (uint64_t)status.st_size;
    if (stat(path_of(key, LABEL_ENDING).text, &status) == 0)
        result.used = status.st_mtim;
    if (!result_failed(
            file_read(path_of(key, LABEL_ENDING).text, LABEL_SIZE_MAX, &label, &ignored))) {
        struct nv_reader in = nv_read(buffer_span(&label));

        result.purpose = arena_printf(arena, "%s", nv_text(&in, "purpose"));
    }
    return result;
}

static int by_latest_use(const void *one, const void *other)
{
    struct timespec a = ((const struct setup_result *)one)->used;
    struct timespec b = ((const struct setup_result *)other)->used;

    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

struct result setup_results_list(struct arena *arena, struct setup_result **results, size_t *count,
                                 struct error *err)
{
    const char **names = folder_list(arena, path_of("", "").text);

    *count = 0;
    if (!(*results = arena_alloc(arena, (texts_count(names) + 1) * sizeof **results)))
        return error_no_memory(err);
    TEXTS_FOREACH (name, names)
        if (is_key(name))
            (*results)[(*count)++] = describe(name, arena);
    qsort(*results, *count, sizeof **results, by_latest_use);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

static void remove_unused(const char *newest)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct setup_result *results;
    struct error ignored;
    size_t count;

    if (result_failed(setup_results_list(&arena, &results, &count, &ignored)))
        return;
    for (size_t i = 0; i < count; i++) {
        size_t newer_alike = 0;

        for (size_t j = 0; j < i && j < RESULTS_MAX; j++)
            newer_alike += strcmp(results[j].purpose, results[i].purpose) == 0;
        if (strcmp(results[i].key, newest) != 0 &&
            (i >= RESULTS_MAX || newer_alike >= SAME_PURPOSE_MAX ||
             time(NULL) - results[i].used.tv_sec > UNUSED_MAX_S))
            setup_result_remove(results[i].key);
    }
}

/* Each key has one byte of a single file, so that no files are left for keys that are gone. */
static struct result lock_key(struct setup_draft *draft, struct error *err)
{
    char digits[16];

    snprintf(digits, sizeof digits, "%.15s", draft->key.text);

    struct flock range = {.l_type = F_WRLCK, .l_start = strtoll(digits, NULL, 16), .l_len = 1};

    if ((draft->lock = openat(draft->folder, ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot write in %s", path_of("", "").text);
    if (fcntl(draft->lock, F_OFD_SETLK, &range) == 0)
        return RESULT_OK;
    notice("waiting for another keyweir, which runs the same setup");
    return TEMP_FAILURE_RETRY(fcntl(draft->lock, F_OFD_SETLKW, &range)) == 0
               ? RESULT_OK
               : error_errno(err, "cannot lock %s", path_of(".lock", "").text);
}

struct result setup_draft_open(struct setup_draft *draft, struct setup_key key, struct error *err)
{
    struct path folder;

    TRY(folder_ensure(FOLDER_STATE, SETUP_RESULTS_FOLDER, &folder, err));
    draft->key = key;
    if ((draft->folder = open(folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", folder.text);
    TRY(lock_key(draft, err));
    draft->file = DRAFT_IN(draft->folder);
    return draft_open_file(&draft->file, 0400)
               ? RESULT_OK
               : error_errno(err, "cannot write in %s", folder.text);
}

struct result setup_draft_publish(struct setup_draft *draft, const char *purpose, struct error *err)
{
    CLEANUP(buffer_free) struct buffer label = {0};
    const char *key = draft->key.text;

    nv_add_number(&label, "version", LABEL_VERSION);
    nv_add_text(&label, "purpose", purpose);
    if (label.failed)
        return error_no_memory(err);
    TRY(file_replace(path_of(key, LABEL_ENDING).text, buffer_span(&label), 0600, err));
    if (!draft_publish(&draft->file, key) || result_failed(file_sync_name(path_of(key, "").text)))
        return error_errno(err, "cannot write %s", path_of(key, "").text);
    remove_unused(key);
    return RESULT_OK;
}

void setup_draft_close(struct setup_draft *draft)
{
    draft_close(&draft->file);
    fd_close(&draft->lock);
    fd_close(&draft->folder);
}
