#include "policy/files/git_traces.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "base/texts.h"
#include "policy/files/git_pointer.h"

enum {
    NS_PER_S = 1000000000
};

struct file_times {
    uint64_t born; /* 0 if it is not known */
    uint64_t changed;
};

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Zeros for a missing file. One that cannot be looked at may have changed at any time. */
static struct file_times times_of(const char *path)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_CTIME | STATX_BTIME, &status) < 0)
        return (struct file_times){.changed = errno == ENOENT ? 0 : UINT64_MAX};
    return (struct file_times){.born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime)
                                                                     : 0,
                               .changed = nanoseconds(status.stx_ctime)};
}

uint64_t file_made_at(const char *path)
{
    struct file_times times = times_of(path);

    return times.born ? times.born : times.changed;
}

static uint64_t changed_at(struct arena *arena, const char *folder, const char *name)
{
    return times_of(arena_printf(arena, "%s/%s", folder, name)).changed;
}

static struct git_trace read_trace(struct arena *arena, const char *git_folder)
{
    static const char *const switch_marks[] = {"HEAD", "ORIG_HEAD", "AUTO_MERGE", NULL};
    struct file_times folder = times_of(git_folder);
    struct git_trace trace = {.git_folder = git_folder,
                              .created = folder.born,
                              .index_written = changed_at(arena, git_folder, "index")};

    /* To remove the index is to change its folder. */
    if (!trace.index_written)
        trace.index_written = folder.changed;
    TEXTS_FOREACH (name, switch_marks) {
        uint64_t changed = changed_at(arena, git_folder, name);

        trace.tree_switched = changed > trace.tree_switched ? changed : trace.tree_switched;
    }
    return trace;
}

/* NULL if `folder` is no work tree. */
static const char *git_folder_of(struct arena *arena, const char *folder)
{
    const char *path = arena_printf(arena, "%s/.git", folder);
    const char *pointer = git_pointer_read(arena, path, SPAN("gitdir: "));
    struct path real;

    if (pointer)
        path = pointer[0] == '/' ? pointer : arena_printf(arena, "%s/%s", folder, pointer);
    if (realpath(path, real.text))
        return arena_printf(arena, "%s", real.text);
    /* A sandbox may have closed a folder on the way. */
    return pointer && errno == EACCES ? path : NULL;
}

const struct git_trace *git_traces_above(struct arena *arena, const char *path)
{
    const struct git_trace *traces = NULL;

    for (const char *end = strrchr(path, '/'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const char *git_folder =
            git_folder_of(arena, arena_printf(arena, "%.*s", (int)(end - path), path));
        struct git_trace *trace = git_folder ? arena_alloc(arena, sizeof *trace) : NULL;

        if (!trace)
            continue;
        *trace = read_trace(arena, git_folder);
        trace->next = traces;
        traces = trace;
    }
    return traces;
}
