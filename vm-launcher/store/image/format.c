#include "vm-launcher/store/image/format.h"

#include "base/cleanup.h"

#define MAGIC "keyweir image\n"

enum {
    VERSION = 1,
    HEADER_SIZE = 64,
    DESCRIPTION_SIZE_MAX = 8 << 20,
    SECTOR_SIZE = 512,
};

struct result image_describe(int fd, uint64_t end, const struct image_description *description)
{
    CLEANUP(buffer_free) struct buffer header = {0};
    CLEANUP(buffer_free) struct buffer body = {0};

    buffer_add_string(&body, description->digest);
    buffer_add_string(&body, description->user);
    buffer_add_string(&body, description->workdir);
    texts_encode(&body, description->entrypoint);
    texts_encode(&body, description->command);
    texts_encode(&body, description->env);
    buffer_add_prefixed(&body, description->passwd, 4);
    buffer_add_prefixed(&body, description->group, 4);
    buffer_add(&header, SPAN(MAGIC));
    buffer_add_number(&header, VERSION, 2);
    buffer_add_number(&header, end, 8);
    buffer_add_number(&header, body.len, 4);
    return result_from(!body.failed && !header.failed &&
                       pwrite(fd, body.data, body.len, (off_t)end) == (ssize_t)body.len &&
                       ftruncate(fd, (off_t)((end + body.len) / SECTOR_SIZE + 1) * SECTOR_SIZE) ==
                           0 &&
                       pwrite(fd, header.data, header.len, 0) == (ssize_t)header.len);
}

struct result image_read_description(int fd, const char *what, struct arena *arena,
                                     struct image_description *description, struct error *err)
{
    char header[HEADER_SIZE];
    struct cursor in = cursor_over(span_bytes(
        header, pread(fd, header, sizeof header, 0) == sizeof header ? sizeof header : 0));
    bool is_ours = span_equal(cursor_take(&in, strlen(MAGIC)), SPAN(MAGIC));
    unsigned version = cursor_u16(&in);
    off_t offset = (off_t)cursor_u64(&in);
    uint32_t size = cursor_u32(&in);

    if (is_ours && version > VERSION)
        return error_set(err, "%s was made by a newer keyweir; use that one", what);

    char *body = is_ours && size <= DESCRIPTION_SIZE_MAX ? arena_alloc(arena, size) : NULL;

    in = cursor_over(span_bytes(body, body && pread(fd, body, size, offset) == size ? size : 0));
    description->digest = cursor_string(&in);
    description->user = cursor_string(&in);
    description->workdir = cursor_string(&in);
    description->entrypoint = texts_take(&in, arena);
    description->command = texts_take(&in, arena);
    description->env = texts_take(&in, arena);
    description->passwd = cursor_prefixed(&in, 4);
    description->group = cursor_prefixed(&in, 4);
    if (arena->failed)
        return error_no_memory(err);
    return cursor_done(&in) ? RESULT_OK
                            : error_set(err, "%s is damaged; remove it, and get it again", what);
}
