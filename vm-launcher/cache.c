#include "vm-launcher/cache.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/sha.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    NAME_BYTES = 10
};

static const char *short_hash(struct arena *arena, struct span bytes)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};

    SHA256((const uint8_t *)bytes.data, bytes.len, digest);
    text_as_hex(&text, span_bytes(digest, NAME_BYTES));
    return arena_printf(arena, "%s", buffer_text(&text));
}

/* The script gets no variable of ours but PATH: others may hold secrets. It keeps the lock, so
 * that what it leaves running after a `kill -9` cannot meet the next run's work. */
static struct result make(const struct recipe *recipe, const char *path, int lock,
                          struct arena *arena, struct error *err)
{
    const char *input = arena_printf(arena, "%s.input", path);
    const char *search = getenv("PATH");
    char *const argv[] = {"sh",
                          "-c",
                          (char *)recipe->script.data,
                          "keyweir",
                          (char *)recipe->source,
                          (char *)input,
                          (char *)path,
                          NULL};
    char *const env[] = {
        (char *)arena_printf(arena, "PATH=%s:/usr/sbin:/sbin", search ? search : "/usr/bin:/bin"),
        NULL};
    const int fds[] = {-1, STDERR_FILENO, STDERR_FILENO, lock};
    pid_t pid;

    notice("%s", recipe->notice);
    TRY(file_replace(input, recipe->input, 0600, err));
    TRY(spawn_start(&(struct spawn){argv, env, fds, COUNT_OF(fds)}, &pid, err));

    int status = spawn_wait(pid);

    unlink(input);
    return status == 0 ? RESULT_OK
                       : error_set(err, "could not make %s from %s", path, recipe->source);
}

static void remove_older(const char *stem, const char *current, struct arena *arena)
{
    glob_t found;

    if (glob(arena_printf(arena, "%s-*", stem), GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strcmp(found.gl_pathv[i], current) != 0)
            unlink(found.gl_pathv[i]);
    globfree(&found);
}

struct result cache_open(const struct recipe *recipe, int *fd, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct path folder;

    TRY(folder_ensure(FOLDER_CACHE, recipe->folder, &folder, err));

    struct span state =
        arena_join(&arena, arena_join(&arena, recipe->state, recipe->script), recipe->input);
    const char *stem =
        arena_printf(&arena, "%s/%s", folder.text, short_hash(&arena, recipe->subject));
    const char *path = arena_printf(&arena, "%s-%s", stem, short_hash(&arena, state));

    if ((*fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0)
        return RESULT_OK;

    AUTO_CLOSE int lock =
        open(arena_printf(&arena, "%s.lock", stem), O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0)
        return error_errno(err, "cannot write in %s", folder.text);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        notice("waiting for another run, which is busy with %s", recipe->source);
        flock(lock, LOCK_EX);
    }
    if (access(path, F_OK) < 0) {
        TRY(make(recipe, path, lock, &arena, err));
        remove_older(stem, path, &arena);
    }
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? error_errno(err, "cannot open %s", path) : RESULT_OK;
}
