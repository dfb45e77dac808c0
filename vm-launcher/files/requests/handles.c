/* Opens, locks and closes regular files. */
#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/locks.h"

/* For store/kernel/volumes.c.in: large reads of this handle need not be cached. */
#define FOPEN_BULK_READS (1U << 30)

enum {
    BULK_FILE_SIZE_MIN = 8 << 20
};

static bool is_for_writing(uint32_t flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

/* The guest's cache would only cost a copy. Such a handle can neither read nor be mapped. */
uint32_t open_flags_for_empty_file(uint32_t flags)
{
    return (flags & O_ACCMODE) == O_WRONLY ? FOPEN_DIRECT_IO : 0;
}

/* A shadow is made at the first write, since many programs open for writing and only read. */
static int prepare(struct request *request, struct open_file *file, struct fuse_open_out *out)
{
    uint32_t flags = request->in.open.flags;
    struct file_tree *tree = request->tree;
    struct file_node *node = request->node;
    PLACE(place);
    int found = node_locate(tree, node, &place);

    /* Through /proc, a process can open a file again that has lost its name. */
    if (found == -ESTALE) {
        PASS_ON(open_file_use(tree, file, is_for_writing(flags) ? ACCESS_WRITE : ACCESS_READ));
        return flags & O_TRUNC ? file_resize(tree, file, 0) : 0;
    }
    PASS_ON(found);
    if (is_for_writing(flags) && place_volume(tree, &place)->is_read_only)
        return -EROFS;

    bool writes_now =
        flags & O_TRUNC || (is_for_writing(flags) && !place_is_shadowed(tree, &place, S_IFREG));

    PASS_ON(open_file_use_at(tree, file, &place, writes_now ? ACCESS_WRITE : ACCESS_READ,
                             !(flags & O_TRUNC)));
    /* A write through one of the host's mappings shows only in the file's times. */
    if (node->stamp == stamp_of(&place.status) && node->links->folder->is_watched)
        out->open_flags |= FOPEN_KEEP_CACHE;
    node->stamp = stamp_of(&place.status);
    if (place.status.stx_size >= BULK_FILE_SIZE_MIN)
        out->open_flags |= FOPEN_BULK_READS;
    if (flags & O_TRUNC)
        out->open_flags |= open_flags_for_empty_file(flags);
    return flags & O_TRUNC ? file_resize(tree, file, 0) : 0;
}

int handle_open(struct request *request)
{
    struct fuse_open_out out = {.fh = ++request->server->last_handle};

    request->own.is_only_closed = !(request->in.open.flags & O_TRUNC);
    PASS_ON(open_file_hold(request->tree, request->node));

    int result = prepare(request, request->node->open, &out);

    if (result < 0)
        open_file_release(request->tree, request->node);
    return result < 0 ? result : REPLY(request, out);
}

int handle_release(struct request *request)
{
    struct open_file *file = request->node->open;
    struct statx status;

    if (!file)
        return -EBADF;
    locks_drop_handle(request->tree, file, request->in.release.fh);
    if (file->dirty_ms && is_for_writing(request->in.release.flags)) {
        /* The guest has cached what it wrote. */
        if (file->fd >= 0 && status_at(file->fd, "", &status) == 0)
            request->node->stamp = stamp_of(&status);
        open_file_record(request->tree, file);
    }
    open_file_release(request->tree, request->node);
    return 0;
}

static int read_lock_request(const struct request *request, struct lock_request *lock)
{
    const struct fuse_lk_in *in = &request->in.lock;

    if (!request->node->open)
        return -EBADF;
    if (in->lk.start > in->lk.end || in->lk.end > INT64_MAX ||
        (in->lk.type != F_RDLCK && in->lk.type != F_WRLCK && in->lk.type != F_UNLCK))
        return -EINVAL;
    *lock = (struct lock_request){
        .owner = in->owner,
        .handle = in->fh,
        .is_flock = in->lk_flags & FUSE_LK_FLOCK,
        .range = {.l_type = (short)in->lk.type,
                  .l_start = (off_t)in->lk.start,
                  .l_len = in->lk.end == INT64_MAX ? 0 : (off_t)(in->lk.end - in->lk.start + 1)}};
    return 0;
}

int handle_getlk(struct request *request)
{
    struct lock_request lock;

    PASS_ON(read_lock_request(request, &lock));
    PASS_ON(locks_test(request->tree, request->node->open, &lock));

    const struct fuse_lk_out out = {
        .lk = {.type = (uint32_t)lock.range.l_type,
               .start = (uint64_t)lock.range.l_start,
               .end = lock.range.l_len
                          ? (uint64_t)lock.range.l_start + (uint64_t)lock.range.l_len - 1
                          : INT64_MAX}};

    return REPLY(request, out);
}

/* Whoever gets a lock must read what the last holder wrote, and not what the guest has cached. */
int handle_setlk(struct request *request)
{
    struct lock_request lock;

    PASS_ON(read_lock_request(request, &lock));
    PASS_ON(locks_set(request->tree, request->node->open, &lock));
    if (lock.range.l_type != F_UNLCK)
        request->reply_time = REPLY_WHEN_CHANGES_ARE_APPLIED;
    return 0;
}
