/* A copy out of a guest, as a stream or as the steps of a decoder that was taken over. Nothing may
 * appear beside its destination, or in the folder next to it. */
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"
#include "vm-launcher/copy/copy.h"
#include "vm-launcher/store/staging.h"

/* A few telling modes and names, which chance would take long to spell. */
static const uint32_t modes[] = {0, S_IFDIR | 0755, S_IFREG | 06755, S_IFLNK, S_IFCHR};
static const char *const names[] = {"a",    "b",         "..",           ".",          "", "a/b",
                                    "../x", "../beside", "../../beside", "../beside/x"};

static struct span take_name(struct cursor *in)
{
    return span_of(names[cursor_u8(in) % COUNT_OF(names)]);
}

static void add_entry(struct cursor *in, struct buffer *stream)
{
    uint32_t mode = modes[cursor_u8(in) % COUNT_OF(modes)];
    struct span name = mode ? take_name(in) : SPAN("");
    struct span content = take_name(in);
    const struct copy_entry entry = {.mode = mode, .name_len = (uint32_t)name.len};

    buffer_add(stream, span_bytes(&entry, sizeof entry));
    buffer_add(stream, name);
    if (S_ISREG(mode) || S_ISLNK(mode)) {
        buffer_add(stream, span_bytes(&(uint32_t){(uint32_t)content.len}, sizeof(uint32_t)));
        buffer_add(stream, content);
        buffer_add(stream, span_bytes(&(uint32_t){0}, sizeof(uint32_t)));
    }
}

static struct result unpack_stream(struct cursor *in, const char *top, struct copy *copy,
                                   struct error *err)
{
    CLEANUP(buffer_free) struct buffer stream = {0};

    while (in->rest.len)
        if (cursor_u8(in) % 8)
            add_entry(in, &stream);
        else
            buffer_add(&stream, cursor_prefixed(in, 1));

    FILE *file = fmemopen((char *)buffer_text(&stream), stream.len, "r");

    require(file);

    struct result result = copy_unpack_trusted(file, top, "target", copy, err);

    fclose(file);
    return result;
}

/* At the input's end the kind is 0, which cuts the copy short. */
static void make_up_step(void *in, struct copy_step *step)
{
    step->kind = cursor_u8(in) % (COPY_STEP_FOLDER_END + 2);
    step->mode = modes[cursor_u8(in) % COUNT_OF(modes)];
    step->modified = 0;
    step->hole_size = (uint64_t)cursor_u8(in) << 8;
    memset(step->name, 'n', sizeof step->name);
    if (cursor_u8(in) % 8)
        span_to_string(take_name(in), step->name, sizeof step->name);
    span_to_string(take_name(in), step->bytes, sizeof step->bytes);
    step->len = strlen(step->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    const struct copy_steps steps = {.next = make_up_step, .context = &in};
    struct copy copy = {.bytes_max = 1 << 20};
    char top[] = "/dev/shm/keyweir-fuzz-XXXXXX";
    struct path beside;
    struct path target;
    struct error err;

    require(mkdtemp(top) && !result_failed(path_format(&beside, &err, "%s/beside", top)) &&
            !result_failed(path_format(&target, &err, "%s/target", top)) &&
            mkdir(beside.text, 0700) == 0);
    if (result_failed(cursor_u8(&in) % 2 ? copy_unpack(steps, top, "target", &copy, &err)
                                         : unpack_stream(&in, top, &copy, &err)))
        require(*err.text);
    require(remove_tree(target.text) && rmdir(beside.text) == 0 && rmdir(top) == 0);
    return 0;
}
