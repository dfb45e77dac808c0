/* Reads, writes and syncs. Data moves straight between the guest's memory and the file, unless the
 * file is guarded (tree/contents.h). */
#include "base/text.h"
#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/contents.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/shadows.h"
#include "vm-launcher/inspect/client.h"

static int use_file(const struct request *request, enum file_access access)
{
    return request->node->open ? open_file_use(request->tree, request->node->open, access) : -EBADF;
}

/* Cuts the vectors to at most `len` bytes, and returns their size. */
static size_t limit_vectors(struct vectors *vectors, size_t len)
{
    size_t size = 0;
    size_t count = 0;

    len = len < TRANSFER_SIZE_MAX ? len : TRANSFER_SIZE_MAX;
    for (; count < vectors->count && size < len; count++) {
        struct iovec *item = &vectors->items[count];

        item->iov_len = item->iov_len < len - size ? item->iov_len : len - size;
        size += item->iov_len;
    }
    vectors->count = count;
    return size;
}

/* As contents_read(). */
static int read_guarded(struct file_tree *tree, struct open_file *file, struct buffer *bytes)
{
    PLACE(place);

    if (!file->is_guarded)
        return NEEDS_NO_GUARD;

    int found = node_locate(tree, file->node, &place);

    if (found == 0 && !place_is_guarded(&place))
        return NEEDS_NO_GUARD;
    return found < 0 && found != -ESTALE
               ? found
               : contents_read(tree, found == 0 ? &place : NULL, file->fd, bytes);
}

static void note_read(struct file_tree *tree, struct open_file *file)
{
    struct file_node *node = file->node;
    struct statx status;
    char path[PATH_MAX];

    if (node->was_read || file->layer != LAYER_HOST)
        return;
    node->was_read = true;
    if (status_at(file->fd, "", &status) < 0 ||
        status.stx_size < tree->setup.plan->recorded_read_size)
        return;
    record_change(tree,
                  &(struct recorded_change){.action = REPORT_READ,
                                            .volume = node->volume,
                                            .path = node->links && link_path(node->links, path) == 0
                                                        ? path
                                                        : file->last_path},
                  file->fd);
}

int handle_read(struct request *request)
{
    const struct fuse_read_in *in = &request->in.read;
    CLEANUP(buffer_free) struct buffer bytes = {0};

    PASS_ON(in->offset > INT64_MAX ? -EINVAL : use_file(request, ACCESS_READ));

    struct open_file *file = request->node->open;
    size_t room = limit_vectors(&request->out, in->size);
    int result = read_guarded(request->tree, file, &bytes);

    note_read(request->tree, file);
    if (result == 0) {
        struct span part = span_first(span_after(buffer_span(&bytes), in->offset), room);

        return reply_add(request, part.data, part.len);
    }
    if (result == NEEDS_NO_GUARD)
        result = or_errno(
            preadv(file->fd, request->out.items, (int)request->out.count, (off_t)in->offset));
    request->out_len = result < 0 ? 0 : (size_t)result;
    return result;
}

/* Fills with zeros, or cuts. */
static int set_length(struct buffer *bytes, size_t len)
{
    if (len > bytes->len) {
        char *room = buffer_reserve(bytes, len - bytes->len);

        if (!room)
            return -ENOMEM;
        memset(room, 0, len - bytes->len);
    }
    bytes->len = len;
    return 0;
}

/* Whether a guarded file may grow past the size that is searched. Most would be hidden then. */
static int check_growth(struct file_tree *tree, struct open_file *file)
{
    PLACE(place);

    return node_locate(tree, file->node, &place) == 0 &&
                   place.treatment.content == CONTENT_MAYBE_KEY
               ? 0
               : -EFBIG;
}

int file_resize(struct file_tree *tree, struct open_file *file, uint64_t size)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    int guarded = size > INT64_MAX ? -EINVAL : read_guarded(tree, file, &bytes);
    struct statx before;
    struct statx after;

    PASS_ON(guarded);
    if (guarded == 0)
        PASS_ON(size > INSPECTED_SIZE_MAX ? check_growth(tree, file) : set_length(&bytes, size));
    PASS_ON(status_at(file->fd, "", &before));
    PASS_ON(or_errno(ftruncate(file->fd, (off_t)size)));
    open_file_dirty(file);
    if (file->layer == LAYER_SHADOW && status_at(file->fd, "", &after) == 0)
        tree->shadows.size += blocks_size(&after) - blocks_size(&before);
    return guarded == 0 || (file->is_guarded && size == 0)
               ? contents_approve(tree, file->node->file, buffer_span(&bytes))
               : 0;
}

/* The guest may go on seeing the file while it holds what this write makes of it. That is worked
 * out in memory, since the host may add a key at the same moment. */
static int write_guarded(struct request *request, struct buffer *bytes, uint64_t offset, size_t len)
{
    struct open_file *file = request->node->open;

    PASS_ON(set_length(bytes, offset + len > bytes->len ? offset + len : bytes->len));
    vectors_read(&request->data, bytes->data + offset, len);

    int written = or_errno(pwrite(file->fd, bytes->data + offset, len, (off_t)offset));

    PASS_ON(written);
    PASS_ON(contents_approve(request->tree, request->node->file, buffer_span(bytes)));
    return written;
}

static int check_room(struct file_tree *tree, const struct statx *status, uint64_t offset,
                      uint64_t len)
{
    bool overwrites =
        offset + len <= status->stx_size && status->stx_size <= (uint64_t)blocks_size(status);

    /* That is only a guess, since blocks can also lie past the end. So it ends at the limit. */
    return overwrites && !shadows_are_over_limit(tree) ? 0 : shadows_check_room(tree, len);
}

static int write_plain(struct request *request, uint64_t offset, size_t len, bool appends)
{
    struct open_file *file = request->node->open;
    struct statx before;
    struct statx after;

    if (file->layer == LAYER_SHADOW) {
        PASS_ON(status_at(file->fd, "", &before));
        PASS_ON(check_room(request->tree, &before, appends ? before.stx_size : offset, len));
    }

    int written = or_errno(pwritev2(file->fd, request->data.items, (int)request->data.count,
                                    (off_t)offset, appends ? RWF_APPEND : 0));

    if (file->layer == LAYER_SHADOW && status_at(file->fd, "", &after) == 0)
        request->tree->shadows.size += blocks_size(&after) - blocks_size(&before);
    return written;
}

int handle_write(struct request *request)
{
    const struct fuse_write_in *in = &request->in.write;
    CLEANUP(buffer_free) struct buffer bytes = {0};
    size_t len = limit_vectors(&request->data, in->size);
    /* The host may have made the file longer than the guest knows. */
    bool appends = in->flags & O_APPEND && !(in->write_flags & FUSE_WRITE_CACHE);

    PASS_ON(in->offset > INT64_MAX || !len ? -EINVAL : use_file(request, ACCESS_WRITE));

    struct open_file *file = request->node->open;
    int result = read_guarded(request->tree, file, &bytes);
    uint64_t offset = result == 0 && appends ? bytes.len : in->offset;

    if (result == 0 && offset + len > INSPECTED_SIZE_MAX) {
        PASS_ON(check_growth(request->tree, file));
        result = NEEDS_NO_GUARD;
    }
    PASS_ON(result);
    open_file_dirty(file);
    result = result == 0 ? write_guarded(request, &bytes, offset, len)
                         : write_plain(request, offset, len, appends);
    PASS_ON(result);

    const struct fuse_write_out out = {.size = (uint32_t)result};

    return REPLY(request, out);
}

int handle_fallocate(struct request *request)
{
    const struct fuse_fallocate_in *in = &request->in.fallocate;
    const uint32_t known = FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
    struct file_tree *tree = request->tree;
    struct statx before;
    struct statx after;

    PASS_ON(use_file(request, ACCESS_WRITE));

    struct open_file *file = request->node->open;

    if (file->is_guarded || in->mode & ~known)
        return -EOPNOTSUPP;
    PASS_ON(status_at(file->fd, "", &before));
    if (file->layer == LAYER_SHADOW && !(in->mode & FALLOC_FL_PUNCH_HOLE))
        PASS_ON(check_room(tree, &before, in->offset > INT64_MAX ? 0 : in->offset, in->length));
    open_file_dirty(file);

    int result = or_errno(fallocate(file->fd, (int)in->mode, (off_t)in->offset, (off_t)in->length));

    if (file->layer == LAYER_SHADOW && status_at(file->fd, "", &after) == 0)
        tree->shadows.size += blocks_size(&after) - blocks_size(&before);
    return result;
}

int handle_lseek(struct request *request)
{
    const struct fuse_lseek_in *in = &request->in.lseek;

    PASS_ON(use_file(request, ACCESS_READ));

    off_t offset = lseek(request->node->open->fd, (off_t)in->offset, (int)in->whence);
    const struct fuse_lseek_out out = {.offset = (uint64_t)offset};

    return offset < 0 ? or_errno(-1) : REPLY(request, out);
}

static int sync_descriptor(int fd, const struct fuse_fsync_in *in)
{
    return or_errno(in->fsync_flags & FUSE_FSYNC_FDATASYNC ? fdatasync(fd) : fsync(fd));
}

int handle_fsync(struct request *request)
{
    PASS_ON(use_file(request, ACCESS_READ));
    return sync_descriptor(request->node->open->fd, &request->in.fsync);
}

int handle_fsyncdir(struct request *request)
{
    PLACE(inside);

    PASS_ON(place_enter_node(request->tree, request->node, &inside));

    const int layers[] = {inside.host_folder, inside.shadow_folder};

    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (layers[i] >= 0) {
            AUTO_CLOSE int fd = open_beneath(layers[i], ".", O_RDONLY);

            PASS_ON(fd < 0 ? fd : sync_descriptor(fd, &request->in.fsync));
        }
    return 0;
}

/* The guest's init syncs the folder of all volumes after each command. That only has to bring the
 * guest's writes here, so it does not make the host sync a whole file system. */
int handle_syncfs(struct request *request)
{
    const struct file_tree *tree = request->tree;
    size_t index = request->node->volume;
    const struct shared_volume *volume = &tree->setup.plan->volumes[index];

    if (request->node == tree->nodes.root || volume->is_read_only)
        return 0;
    if (tree->shadows.exist[index])
        PASS_ON(or_errno(syncfs(tree->shadows.files)));
    if (volume->is_private)
        return 0;

    AUTO_CLOSE int fd =
        open_beneath(tree->setup.volumes, number_text(index).text, O_RDONLY | O_NONBLOCK);

    return fd < 0 ? fd : or_errno(syncfs(fd));
}
