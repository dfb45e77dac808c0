/* Takes a request apart, and passes it to its handler by one table. */
#include "vm-launcher/files/requests/request.h"

#include "base/cursor.h"

enum {
    NAMES_SIZE_MAX = NAME_MAX + 1 + PATH_MAX, /* a link's name and target */
    INIT_SIZE_MIN = offsetof(struct fuse_init_in, flags2),
};

struct request_kind {
    request_handler *handle;
    size_t fixed_size;
    unsigned name_count;
    bool changes_host; /* so the watches report it */
    bool only_closes;  /* and that is all that they report, unless the handler says otherwise */
    bool needs_no_node;
};

#define TAKES(type) .fixed_size = sizeof(struct type)

/* The guest does without the others once they have failed with ENOSYS. Among those are OPENDIR and
 * FLUSH, which saves it two round trips for each folder and one for each file. */
static const struct request_kind kinds[] = {
    [FUSE_INIT] = {.handle = handle_init, .fixed_size = INIT_SIZE_MIN, .needs_no_node = true},
    [FUSE_DESTROY] = {.handle = handle_destroy, .needs_no_node = true},
    [FUSE_IOCTL] = {.handle = handle_ioctl, TAKES(fuse_ioctl_in)},

    [FUSE_GETATTR] = {.handle = handle_getattr, TAKES(fuse_getattr_in)},
    [FUSE_SETATTR] = {.handle = handle_setattr, TAKES(fuse_setattr_in), .changes_host = true},
    [FUSE_STATFS] = {.handle = handle_statfs},

    [FUSE_LOOKUP] = {.handle = handle_lookup, .name_count = 1},
    [FUSE_FORGET] = {.handle = handle_forget, TAKES(fuse_forget_in)},
    [FUSE_READLINK] = {.handle = handle_readlink},
    [FUSE_MKNOD] = {.handle = handle_mknod,
                    TAKES(fuse_mknod_in),
                    .name_count = 1,
                    .changes_host = true},
    [FUSE_MKDIR] = {.handle = handle_mkdir,
                    TAKES(fuse_mkdir_in),
                    .name_count = 1,
                    .changes_host = true},
    [FUSE_SYMLINK] = {.handle = handle_symlink, .name_count = 2, .changes_host = true},
    [FUSE_CREATE] = {.handle = handle_create,
                     TAKES(fuse_create_in),
                     .name_count = 1,
                     .changes_host = true},
    [FUSE_LINK] = {.handle = handle_link,
                   TAKES(fuse_link_in),
                   .name_count = 1,
                   .changes_host = true},
    [FUSE_UNLINK] = {.handle = handle_unlink, .name_count = 1, .changes_host = true},
    [FUSE_RMDIR] = {.handle = handle_rmdir, .name_count = 1, .changes_host = true},
    [FUSE_RENAME] = {.handle = handle_rename,
                     TAKES(fuse_rename_in),
                     .name_count = 2,
                     .changes_host = true},
    [FUSE_RENAME2] = {.handle = handle_rename,
                      TAKES(fuse_rename2_in),
                      .name_count = 2,
                      .changes_host = true},

    [FUSE_READDIR] = {.handle = handle_readdir, TAKES(fuse_read_in)},
    [FUSE_READDIRPLUS] = {.handle = handle_readdirplus, TAKES(fuse_read_in)},

    [FUSE_OPEN] = {.handle = handle_open,
                   TAKES(fuse_open_in),
                   .changes_host = true,
                   .only_closes = true},
    [FUSE_RELEASE] = {.handle = handle_release,
                      TAKES(fuse_release_in),
                      .changes_host = true,
                      .only_closes = true},
    [FUSE_GETLK] = {.handle = handle_getlk, TAKES(fuse_lk_in)},
    [FUSE_SETLK] = {.handle = handle_setlk,
                    TAKES(fuse_lk_in),
                    .changes_host = true,
                    .only_closes = true},
    [FUSE_SETLKW] = {.handle = handle_setlk,
                     TAKES(fuse_lk_in),
                     .changes_host = true,
                     .only_closes = true},

    [FUSE_READ] = {.handle = handle_read, TAKES(fuse_read_in)},
    [FUSE_WRITE] = {.handle = handle_write, TAKES(fuse_write_in), .changes_host = true},
    [FUSE_FALLOCATE] = {.handle = handle_fallocate, TAKES(fuse_fallocate_in), .changes_host = true},
    [FUSE_LSEEK] = {.handle = handle_lseek, TAKES(fuse_lseek_in)},
    [FUSE_FSYNC] = {.handle = handle_fsync, TAKES(fuse_fsync_in)},
    [FUSE_FSYNCDIR] = {.handle = handle_fsyncdir, TAKES(fuse_fsync_in)},
    [FUSE_SYNCFS] = {.handle = handle_syncfs},
};

int reply_add(struct request *request, const void *bytes, size_t len)
{
    request->out_len += len;
    return vectors_write(&request->out, bytes, len) ? 0 : -EINVAL;
}

static int take_names(struct request *request, unsigned count, char names[NAMES_SIZE_MAX])
{
    size_t len = count ? vectors_size(request->data) : 0;

    if (len > NAMES_SIZE_MAX)
        return -ENAMETOOLONG;
    vectors_read(&request->data, names, len);

    struct cursor cursor = cursor_over(span_bytes(names, len));

    for (unsigned i = 0; i < count; i++)
        request->names[i] = cursor_string(&cursor);
    return cursor.failed ? -EINVAL : 0;
}

/* The host's own changes are read first. What the watches report afterwards is this request's. */
static int run_handler(struct request *request, const struct request_kind *kind)
{
    if (!kind->changes_host)
        return kind->handle(request);
    watches_read(request->tree, NULL);
    request->own =
        (struct own_change){.node = request->node->id, .is_only_closed = kind->only_closes};

    int result = kind->handle(request);

    watches_read(request->tree, result < 0 ? NULL : &request->own);
    return result;
}

static int dispatch(struct request *request, const struct fuse_in_header *header)
{
    const struct request_kind *kind =
        header->opcode < COUNT_OF(kinds) ? &kinds[header->opcode] : NULL;
    struct nodes *nodes = &request->tree->nodes;
    char names[NAMES_SIZE_MAX];

    if (!kind || !kind->handle)
        return -ENOSYS;
    if (!vectors_read(&request->data, &request->in, kind->fixed_size))
        return -EINVAL;
    PASS_ON(take_names(request, kind->name_count, names));
    if (!(request->node = kind->needs_no_node ? nodes->root : nodes_get(nodes, header->nodeid)))
        return -ESTALE;
    request->node->lookups++;

    int result = run_handler(request, kind);

    request->node->lookups--;
    node_free_if_unused(nodes, request->node);
    return result;
}

struct reply server_answer(struct file_server *server, struct vectors in, struct vectors out)
{
    struct request request = {.server = server, .tree = &server->tree, .data = in, .out = out};
    struct fuse_in_header header;
    struct fuse_out_header answer = {0};
    /* Writing moves the vectors on, so the header's room is noted first. */
    struct iovec header_room[sizeof answer];
    struct vectors header_out = {.items = header_room};

    for (size_t i = 0; i < out.count && header_out.count < COUNT_OF(header_room); i++)
        if (out.items[i].iov_len)
            header_room[header_out.count++] = out.items[i];
    if (!vectors_read(&request.data, &header, sizeof header))
        return (struct reply){0};

    bool has_room = vectors_skip(&request.out, sizeof answer);
    int result = dispatch(&request, &header);

    if (!has_room) /* as for FORGET, which gets no reply */
        return (struct reply){0};
    answer = (struct fuse_out_header){
        .len = (uint32_t)(sizeof answer + (result < 0 ? 0 : request.out_len)),
        .error = result < 0 ? result : 0,
        .unique = header.unique};
    vectors_write(&header_out, &answer, sizeof answer);
    return (struct reply){.len = answer.len, .time = request.reply_time};
}

int server_open(struct file_server *server, const struct tree_setup *setup)
{
    return tree_open(&server->tree, setup);
}

void server_close(struct file_server *server)
{
    listings_free(server);
    tree_close(&server->tree);
}
