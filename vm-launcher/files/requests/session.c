/* The start and the end of a mount, and the requests of the guest's init for the host's changes. */
#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/change_queue.h"

enum {
    MINOR_VERSION = 33, /* the first with FUSE_HANDLE_KILLPRIV_V2 */
    PAGE_BYTES = 4096,
    BACKGROUND_REQUESTS_MAX = 64,
    /* There is no write-back cache, so that the host sees each write at once. */
    FEATURES = FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC |
               FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS |
               FUSE_READDIRPLUS_AUTO | FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES |
               FUSE_CACHE_SYMLINKS | FUSE_SUBMOUNTS | FUSE_HANDLE_KILLPRIV_V2,
};

int handle_init(struct request *request)
{
    const struct fuse_init_in *in = &request->in.init;
    const struct fuse_init_out out = {.major = FUSE_KERNEL_VERSION,
                                      .minor = MINOR_VERSION,
                                      .max_readahead = in->max_readahead,
                                      .flags = in->flags & FEATURES,
                                      .max_background = BACKGROUND_REQUESTS_MAX,
                                      .congestion_threshold = BACKGROUND_REQUESTS_MAX * 3 / 4,
                                      .max_write = TRANSFER_SIZE_MAX,
                                      .time_gran = 1,
                                      .max_pages = TRANSFER_SIZE_MAX / PAGE_BYTES};

    if (in->major != FUSE_KERNEL_VERSION || in->minor < MINOR_VERSION)
        return -EPROTO;
    return REPLY(request, out);
}

int handle_destroy(struct request *request)
{
    listings_free(request->server);
    return 0;
}

int handle_ioctl(struct request *request)
{
    char batch[HOST_CHANGES_BATCH_SIZE];
    struct fuse_ioctl_out out = {0};
    struct file_tree *tree = request->tree;

    switch (request->node == tree->nodes.root ? request->in.ioctl.cmd : 0) {
    case HOST_CHANGES_WAIT:
        changes_confirm(tree);
        request->reply_time = REPLY_WHEN_CHANGES_WAIT;
        break;
    case HOST_CHANGES_TAKE:
        changes_confirm(tree);
        out.result = (int32_t)changes_take(tree, batch);
        break;
    case HOST_CHANGES_CATCH_UP:
        watches_read(tree, NULL);
        request->reply_time = REPLY_WHEN_CHANGES_ARE_APPLIED;
        break;
    default:
        return -ENOTTY;
    }
    PASS_ON(REPLY(request, out));
    return reply_add(request, batch, (size_t)out.result);
}
