/* A git index that a sandbox wrote. No name that the caller gets may lead out of the wanted folder,
 * and a well-formed index must not be able to hide a file there.
 *
 *   I  the rest is the index
 *   R  the rest is the reply of a parser that was taken over
 *   N  a byte chooses the version and the hash; each further line is a name in a well-formed index
 */
#include "parsers/git_index.h"

#include <sys/stat.h>

#include "base/file.h"
#include "tests/fuzz/rig/parser.h"

#define WANTED "hooks"

enum {
    SHA1_LEN = 20,
    SHA256_LEN = 32,
    NAME_LEN = 120, /* at most; what version 4 drops of such a name fits one byte */
    FLAG_EXTENDED = 0x4000,
};

static bool stays_in_wanted(const char *name)
{
    struct span rest = span_of(name);

    if (!span_is(span_split(&rest, '/'), WANTED))
        return false;
    while (rest.len) {
        struct span part = span_split(&rest, '/');

        if (!part.len || span_is(part, ".") || span_is(part, ".."))
            return false;
    }
    return true;
}

static const char **list_names(struct span index, struct arena *arena)
{
    AUTO_CLOSE int fd = -1;
    const char **names = NULL;
    struct error err;

    require_ok(file_in_memory("index", index, &fd, &err));
    if (result_failed(git_index_list(fd, "index", WANTED, arena, &names, &err)))
        require(*err.text);
    require(texts_count(names) <= GIT_INDEX_NAMES_MAX);
    TEXTS_FOREACH (name, names)
        require(stays_in_wanted(name) && strlen(name) <= GIT_INDEX_NAME_LEN_MAX);
    return names;
}

static void add_filler(struct buffer *index, uint8_t byte, size_t count)
{
    while (count--)
        buffer_add_number(index, byte, 1);
}

/* See gitformat-index(5). */
static void add_entry(struct buffer *index, uint32_t version, size_t hash_len, const char *previous,
                      const char *name)
{
    size_t start = index->len;
    size_t shared = 0;
    bool is_extended = version > 2 && strlen(name) % 2;

    add_filler(index, 0, 24); /* times, device and inode */
    buffer_add_number(index, S_IFREG | 0755, 4);
    add_filler(index, 0, 12); /* owner, group and size */
    add_filler(index, 0xee, hash_len);
    buffer_add_number(index, strlen(name) | (is_extended ? FLAG_EXTENDED : 0), 2);
    add_filler(index, 0, is_extended ? 2 : 0);
    if (version == 4) {
        while (name[shared] && name[shared] == previous[shared])
            shared++;
        buffer_add_number(index, strlen(previous) - shared, 1);
    }
    buffer_add_string(index, name + shared);
    while (version != 4 && (index->len - start) % 8)
        add_filler(index, 0, 1);
}

static void check_well_formed(struct cursor in, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer index = {0};
    uint8_t choice = cursor_u8(&in);
    uint32_t version = 2 + choice % 3;
    const char **names = NULL;
    const char *previous = "";

    while (in.rest.len)
        texts_add(arena, &names,
                  arena_string(arena, span_first(span_split(&in.rest, '\n'), NAME_LEN)));
    buffer_add(&index, SPAN("DIRC"));
    buffer_add_number(&index, version, 4);
    buffer_add_number(&index, texts_count(names), 4);
    TEXTS_FOREACH (name, names) {
        add_entry(&index, version, choice % 2 ? SHA256_LEN : SHA1_LEN, previous, name);
        previous = name;
    }

    const char **listed = list_names(buffer_span(&index), arena);

    TEXTS_FOREACH (name, names)
        require(texts_contain(listed, span_of(name)) == stays_in_wanted(name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    char letter = (char)cursor_u8(&in);

    if (letter == 'R')
        parser_answer_with(in.rest);
    else
        parser_answer_by(git_index_handle);
    if (letter == 'N')
        check_well_formed(in, &arena);
    else
        list_names(in.rest, &arena);
    return 0;
}
