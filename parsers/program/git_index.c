/* Parses a git index, as gitformat-index(5) describes it. */
#include "parsers/git_index.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "parsers/program/handlers.h"
#include "parsers/protocol.h"

enum {
    SHA1_LEN = 20,
    SHA256_LEN = 32,
    BYTES_BEFORE_MODE = 24,
    BYTES_AFTER_MODE = 12,
    FLAG_EXTENDED = 0x4000,
    NAME_LEN_MASK = 0xfff,
    ENTRY_ALIGNMENT = 8,
    VERSION_WITH_PREFIXES = 4,
};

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

/* Replaces the previous entry's name in `name` with this entry's. Returns the entry's mode. */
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

/* Returns false if the entries do not fit that length of hash. */
static bool list_entries(struct span index, size_t hash_len, const char *wanted,
                         struct buffer *reply)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct cursor in = cursor_over(index);
    size_t found = 0;

    if (!span_is(cursor_take(&in, 4), "DIRC"))
        return true;

    uint32_t version = cursor_u32(&in);

    for (uint32_t left = cursor_u32(&in); left && !in.failed && found < GIT_INDEX_NAMES_MAX;
         left--) {
        uint32_t mode = take_entry(&in, version, hash_len, &name);
        const char *text = buffer_text(&name);

        if (!in.failed && (S_ISREG(mode) || S_ISLNK(mode)) && name.len <= GIT_INDEX_NAME_LEN_MAX &&
            path_within(text, wanted)) {
            nv_add_text(reply, "name", text);
            found++;
        }
    }
    reply->failed |= name.failed;
    return !in.failed;
}

struct result git_index_handle(struct nv_reader *request, struct buffer *reply, struct error *err)
{
    CLEANUP(buffer_free) struct buffer index = {0};
    const char *wanted = nv_text(request, "wanted");

    TRY(fd_read_all(PARSER_FD_INPUT, nv_text(request, "file"), GIT_INDEX_SIZE_MAX, &index, err));
    /* The index does not say which hash its repository uses. */
    if (!list_entries(buffer_span(&index), SHA1_LEN, wanted, reply))
        list_entries(buffer_span(&index), SHA256_LEN, wanted, reply);
    return RESULT_OK;
}
