/* A copy out of a guest. Nothing may appear beside its destination, or in the folder next to it. */
#include <sys/stat.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "vm-launcher/copy/copy.h"
#include "vm-launcher/store/workshop.h"

/* Builds entries from a few dangerous names, which random bytes would take long to produce. */
static void add_entry(struct cursor *in, struct buffer *stream)
{
    static const uint32_t modes[] = {0, S_IFDIR | 0755, S_IFREG | 06755, S_IFLNK, S_IFCHR};
    static const char *const names[] = {
        "a", "b", "..", ".", "", "a/b", "../x", "../beside", "../../beside", "../beside/x"};
    uint32_t mode = modes[cursor_u8(in) % COUNT_OF(modes)];
    struct span name = mode ? span_of(names[cursor_u8(in) % COUNT_OF(names)]) : SPAN("");
    struct span content = span_of(names[cursor_u8(in) % COUNT_OF(names)]);

    buffer_add(stream, span_bytes(&(struct copy_entry){mode, (uint32_t)name.len},
                                  sizeof(struct copy_entry)));
    buffer_add(stream, name);
    if (S_ISREG(mode) || S_ISLNK(mode)) {
        buffer_add(stream, span_bytes(&(uint32_t){(uint32_t)content.len}, sizeof(uint32_t)));
        buffer_add(stream, content);
        buffer_add(stream, span_bytes(&(uint32_t){0}, sizeof(uint32_t)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_free) struct buffer stream = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    char top[] = "/dev/shm/keyweir-fuzz-XXXXXX";
    struct path beside;
    struct path target;
    struct error err;
    int fd = -1;

    while (in.rest.len)
        if (cursor_u8(&in) % 8)
            add_entry(&in, &stream);
        else
            buffer_add(&stream, cursor_prefixed(&in, 1));
    require(mkdtemp(top) && !result_failed(path_format(&beside, &err, "%s/beside", top)) &&
            !result_failed(path_format(&target, &err, "%s/target", top)) &&
            mkdir(beside.text, 0700) == 0 &&
            !result_failed(file_in_memory("copy", buffer_span(&stream), &fd, &err)));
    if (result_failed(copy_unpack(fd, top, "target", &(struct copy){1 << 20}, &err)))
        require(*err.text);
    require(remove_tree(target.text) && rmdir(beside.text) == 0 && rmdir(top) == 0);
    return 0;
}
