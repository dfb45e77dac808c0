#include "supervisor/repository.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"

/* The index is described in gitformat-index(5). */
enum {
    INDEX_SIZE_MAX = 512 << 20,
    TRACKED_MAX = 1000,
    SHA1_LEN = 20,
    SHA256_LEN = 32,
    BYTES_BEFORE_MODE = 24,
    BYTES_AFTER_MODE = 12,
    FLAG_EXTENDED = 0x4000,
    NAME_LEN_MASK = 0xfff,
    ENTRY_ALIGNMENT = 8,
    VERSION_WITH_PREFIXES = 4,
};

/* What is missing, or is no plain file, reads as empty. */
static struct result read_if_file(const char *path, size_t max, struct buffer *out,
                                  struct error *err)
{
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return RESULT_OK;

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    return fd < 0 ? RESULT_OK : fd_read_all(fd, path, max, out, err);
}

/* The folder that a file names after `prefix`, as those of a linked work tree do; else NULL. */
static const char *follow(struct arena *arena, const char *folder, const char *name,
                          struct span prefix)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    if (result_failed(
            read_if_file(arena_printf(arena, "%s/%s", folder, name), PATH_MAX, &text, &ignored)) ||
        text.len <= prefix.len || !span_starts_with(buffer_span(&text), prefix))
        return NULL;

    struct span rest = span_after(buffer_span(&text), prefix.len);
    bool is_absolute = rest.data[0] == '/';
    struct span line = span_split(&rest, '\n');

    return arena_printf(arena, "%s/%.*s", is_absolute ? "" : folder, SPAN_FORMAT(line));
}

bool repository_find(struct arena *arena, const char *path, struct repository *repository)
{
    for (const char *end = strchr(path, '\0'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const char *folder = arena_printf(arena, "%.*s", (int)(end - path), path);
        const char *linked = follow(arena, folder, ".git", SPAN("gitdir: "));
        const char *own = linked ? linked : arena_printf(arena, "%s/.git", folder);

        if (access(arena_printf(arena, "%s/HEAD", own), F_OK) == 0) {
            const char *common = follow(arena, own, "commondir", SPAN(""));

            *repository = (struct repository){
                .work_tree = folder, .git_folder = own, .common_folder = common ? common : own};
            return true;
        }
    }
    return false;
}

static size_t take_varint(struct cursor *in)
{
    uint8_t byte = cursor_u8(in);
    size_t number = byte & 0x7f;

    while (byte & 0x80) {
        byte = cursor_u8(in);
        number = (number + 1) << 7 | (byte & 0x7f);
    }
    return number;
}

/* `name` has the previous entry's, and gets this one's. Returns the entry's mode. */
static uint32_t take_entry(struct cursor *in, uint32_t version, size_t hash_len,
                           struct buffer *name)
{
    size_t before = in->rest.len;

    cursor_take(in, BYTES_BEFORE_MODE);

    uint32_t mode = cursor_u32(in);

    cursor_take(in, BYTES_AFTER_MODE + hash_len);

    uint16_t flags = cursor_u16(in);

    cursor_take(in, flags & FLAG_EXTENDED ? 2 : 0);

    size_t dropped = version == VERSION_WITH_PREFIXES ? take_varint(in) : name->len;

    name->len -= dropped < name->len ? dropped : name->len;
    buffer_add(name, span_of(cursor_string(in)));
    if (version != VERSION_WITH_PREFIXES)
        cursor_take(in, (in->rest.len - before) % ENTRY_ALIGNMENT);
    if ((flags & NAME_LEN_MASK) != (name->len < NAME_LEN_MASK ? name->len : NAME_LEN_MASK))
        cursor_fail(in);
    return mode;
}

/* A sandbox may have written the index, and its names become paths. */
static bool is_plain(const char *name)
{
    for (struct span rest = span_of(name); rest.len;) {
        struct span part = span_split(&rest, '/');

        if (!part.len || part.len > NAME_MAX || span_is(part, ".") || span_is(part, ".."))
            return false;
    }
    return true;
}

/* False if the entries do not fit that length of hash. */
static bool list_entries(struct arena *arena, struct span index, size_t hash_len,
                         const char *work_tree, const char *path, const char ***files)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct cursor in = cursor_over(index);
    const char *wanted = path + strlen(work_tree) + 1;
    size_t found = texts_count(*files);

    if (!span_is(cursor_take(&in, 4), "DIRC"))
        return true;

    uint32_t version = cursor_u32(&in);

    for (uint32_t left = cursor_u32(&in); left && !in.failed && found < TRACKED_MAX; left--) {
        uint32_t mode = take_entry(&in, version, hash_len, &name);
        const char *text = buffer_text(&name);

        if (!in.failed && (S_ISREG(mode) || S_ISLNK(mode)) && name.len < PATH_MAX / 2 &&
            path_within(text, wanted) && is_plain(text)) {
            texts_add(arena, files, arena_printf(arena, "%s/%s", work_tree, text));
            found++;
        }
    }
    arena->failed |= name.failed;
    return !in.failed;
}

struct result repository_tracked(struct arena *arena, const struct repository *repository,
                                 const char *path, const char ***files, struct error *err)
{
    *files = NULL;
    if (strcmp(path, repository->work_tree) == 0)
        return RESULT_OK;
    TEXTS_FOREACH (name, folder_list(arena, repository->git_folder)) {
        CLEANUP(buffer_free) struct buffer index = {0};

        /* With core.splitIndex, most entries are in a second file. */
        if (strcmp(name, "index") != 0 && !span_starts_with(span_of(name), SPAN("sharedindex.")))
            continue;
        TRY(read_if_file(arena_printf(arena, "%s/%s", repository->git_folder, name), INDEX_SIZE_MAX,
                         &index, err));
        if (!list_entries(arena, buffer_span(&index), SHA1_LEN, repository->work_tree, path, files))
            list_entries(arena, buffer_span(&index), SHA256_LEN, repository->work_tree, path,
                         files);
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
