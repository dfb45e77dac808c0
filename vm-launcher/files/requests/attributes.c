/* Shows and changes files' attributes. In the guest, every file belongs to the sandbox's user. */
#include <sys/vfs.h>

#include "base/descriptor_path.h"
#include "base/text.h"
#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/copies.h"
#include "vm-launcher/files/tree/creation.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/shadows.h"
#include "vm-launcher/host_change.h"

enum {
    WATCHED_CACHE_S = 3600,
    NS_PER_MS = 1000 * 1000,
    /* Programs take it for the best size of a write, and each write is a round trip. */
    BLOCK_SIZE = 64 << 10,
    TIMES = FATTR_ATIME | FATTR_MTIME,
};

static void set_lifetime(bool is_watched, uint64_t *seconds, uint32_t *nanoseconds)
{
    *seconds = is_watched ? WATCHED_CACHE_S : 0;
    *nanoseconds = is_watched ? 0 : UNWATCHED_CACHE_MS * NS_PER_MS;
}

void set_entry_lifetime(const struct file_node *folder, struct fuse_entry_out *entry)
{
    set_lifetime(folder->is_watched, &entry->entry_valid, &entry->entry_valid_nsec);
}

/* The host can change a file through another hard link, in a folder that is not watched. */
static bool is_watched(const struct file_node *node, const struct statx *status)
{
    if (S_ISDIR(node->type))
        return node->is_watched;
    return node->links && node->links->folder->is_watched && status->stx_nlink == 1;
}

static struct fuse_attr attributes_of(const struct file_tree *tree, const struct file_node *node,
                                      const struct statx *status)
{
    return (struct fuse_attr){.ino = node->shown_inode,
                              .size = status->stx_size,
                              .blocks = status->stx_blocks,
                              .atime = (uint64_t)status->stx_atime.tv_sec,
                              .mtime = (uint64_t)status->stx_mtime.tv_sec,
                              .ctime = (uint64_t)status->stx_ctime.tv_sec,
                              .atimensec = status->stx_atime.tv_nsec,
                              .mtimensec = status->stx_mtime.tv_nsec,
                              .ctimensec = status->stx_ctime.tv_nsec,
                              .mode = status->stx_mode,
                              .nlink = status->stx_nlink,
                              .uid = tree->setup.plan->guest_user,
                              .gid = tree->setup.plan->guest_group,
                              .blksize = BLOCK_SIZE};
}

int describe_entry(struct file_tree *tree, struct file_node *folder, const struct place *place,
                   struct fuse_entry_out *entry)
{
    struct file_node *node;

    PASS_ON(node_learn(tree, folder, place, &node));
    node->lookups++;
    *entry = (struct fuse_entry_out){.nodeid = node->id,
                                     .attr = attributes_of(tree, node, &place->status)};
    /* Each volume is a file system of its own, which can be synced alone. */
    if (folder == tree->nodes.root && S_ISDIR(node->type))
        entry->attr.flags = FUSE_ATTR_SUBMOUNT;
    set_entry_lifetime(folder, entry);
    set_lifetime(is_watched(node, &place->status), &entry->attr_valid, &entry->attr_valid_nsec);
    return 0;
}

static int status_of(struct file_tree *tree, struct file_node *node, struct statx *status)
{
    PLACE(place);

    if (node == tree->nodes.root) {
        *status = (struct statx){.stx_mode = S_IFDIR | 0755, .stx_nlink = 1};
        return 0;
    }

    int found = node_locate(tree, node, &place);

    if (found == 0)
        *status = place.status;
    if (found != -ESTALE || !node->open)
        return found;
    PASS_ON(open_file_use(tree, node->open, ACCESS_READ));
    PASS_ON(status_at(node->open->fd, "", status));
    if (node->open->is_shadowed && node->open->layer != LAYER_SHADOW)
        status->stx_nlink = 0; /* only the host has a name for it */
    return 0;
}

int handle_getattr(struct request *request)
{
    struct fuse_attr_out out = {0};
    struct statx status = {0};
    int result = status_of(request->tree, request->node, &status);

    /* A process may still be in a folder that was removed. */
    if (result == -ESTALE && S_ISDIR(request->node->type) && !request->node->is_indexed)
        status = (struct statx){.stx_mode = S_IFDIR | 0755};
    else
        PASS_ON(result);
    out.attr = attributes_of(request->tree, request->node, &status);
    set_lifetime(is_watched(request->node, &status), &out.attr_valid, &out.attr_valid_nsec);
    return REPLY(request, out);
}

static struct timespec time_to_set(uint32_t valid, uint32_t given, uint32_t now, uint64_t seconds,
                                   uint32_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)seconds,
                             .tv_nsec = valid & now     ? UTIME_NOW
                                        : valid & given ? nanoseconds
                                                        : UTIME_OMIT};
}

static int set_mode_and_times(int fd, mode_t type, const struct fuse_setattr_in *in)
{
    const struct timespec times[] = {
        time_to_set(in->valid, FATTR_ATIME, FATTR_ATIME_NOW, in->atime, in->atimensec),
        time_to_set(in->valid, FATTR_MTIME, FATTR_MTIME_NOW, in->mtime, in->mtimensec)};
    mode_t allowed = S_ISREG(type) || S_ISDIR(type) ? ALLPERMS : ACCESSPERMS;

    if (in->valid & FATTR_MODE && S_ISLNK(type))
        return -EOPNOTSUPP;
    if (in->valid & FATTR_MODE)
        PASS_ON(or_errno(fchmodat(AT_FDCWD, descriptor_path_of(fd).text, in->mode & allowed, 0)));
    return in->valid & TIMES ? or_errno(utimensat(fd, "", times, AT_EMPTY_PATH)) : 0;
}

/* A folder that both layers have shows the shadow's mode. */
static int open_to_change(struct file_tree *tree, struct place *place, uint32_t valid)
{
    if (place_volume(tree, place)->is_read_only)
        return -EROFS;
    if (!place_is_shadowed(tree, place, place_type(place)))
        return place_open(tree, place, O_PATH);
    PASS_ON(copy_up(tree, place, true));
    if (place->layer == LAYER_SHADOW)
        return place_open(tree, place, O_PATH);
    if (valid & FATTR_MODE)
        PASS_ON(shadow_note_origin(tree, place));
    return open_beneath(place->shadow_folder, place->name, O_PATH | O_DIRECTORY);
}

/* A folder that both layers have shows the times of the one that changed last, and new shadows
 * inherit from its shadow. So that must keep up. `before` is what the guest saw until now. */
static int change_folders_shadow(const struct place *place, const struct statx *before,
                                 const struct fuse_setattr_in *in)
{
    AUTO_CLOSE int fd = open_beneath(place->shadow_folder, place->name, O_PATH | O_DIRECTORY);

    PASS_ON(fd < 0 ? fd : copy_times(before, fd, ""));
    return set_mode_and_times(fd, S_IFDIR, in);
}

static int change_mode_and_times(struct request *request)
{
    const struct fuse_setattr_in *in = &request->in.setattr;
    struct file_node *node = request->node;
    PLACE(place);
    int found = node_locate(request->tree, node, &place);

    if (found == -ESTALE && node->open) {
        PASS_ON(open_file_use(request->tree, node->open, ACCESS_WRITE));
        return set_mode_and_times(node->open->fd, node->type, in);
    }
    PASS_ON(found);

    const struct statx before = place.status;
    AUTO_CLOSE int fd = open_to_change(request->tree, &place, in->valid);

    PASS_ON(fd < 0 ? fd : set_mode_and_times(fd, node->type, in));
    return place.layer == LAYER_HOST && S_ISDIR(place.shadow.stx_mode)
               ? change_folders_shadow(&place, &before, in)
               : 0;
}

static int change_size(struct request *request)
{
    struct file_tree *tree = request->tree;
    struct file_node *node = request->node;

    PASS_ON(open_file_hold(tree, node));

    int result = open_file_use(tree, node->open, ACCESS_WRITE);

    if (result == 0)
        result = file_resize(tree, node->open, request->in.setattr.size);
    open_file_release(tree, node);
    return result;
}

/* The host has one owner for all, so a change of owner does nothing, and succeeds. */
int handle_setattr(struct request *request)
{
    const struct fuse_setattr_in *in = &request->in.setattr;

    if (in->valid & FATTR_MODE)
        PASS_ON(check_mode(request->node->type | (in->mode & ALLPERMS)));
    if (in->valid & FATTR_SIZE)
        PASS_ON(change_size(request));
    if (in->valid & (FATTR_MODE | TIMES))
        PASS_ON(change_mode_and_times(request));
    return handle_getattr(request);
}

static int open_file_system(const struct file_tree *tree, struct file_node *node)
{
    if (tree->setup.plan->volumes[node->volume].is_private)
        return open_beneath(tree->shadows.files, ".", O_PATH);
    return open_beneath(tree->setup.volumes, number_text(node->volume).text, O_PATH);
}

int handle_statfs(struct request *request)
{
    const struct file_tree *tree = request->tree;
    AUTO_CLOSE int fd = open_file_system(tree, request->node);
    struct statfs host;

    PASS_ON(fd < 0 ? fd : or_errno(fstatfs(fd, &host)));

    struct fuse_statfs_out out = {.st = {.blocks = host.f_blocks,
                                         .bfree = host.f_bfree,
                                         .bavail = host.f_bavail,
                                         .files = host.f_files,
                                         .ffree = host.f_ffree,
                                         .bsize = (uint32_t)host.f_bsize,
                                         .namelen = NAME_MAX,
                                         .frsize = (uint32_t)host.f_frsize}};

    if (tree->setup.plan->volumes[request->node->volume].is_private && out.st.frsize) {
        uint64_t room = shadows_room(tree) / out.st.frsize;

        out.st.blocks = tree->setup.plan->disk_size / out.st.frsize;
        out.st.bfree = out.st.bavail = room < out.st.bavail ? room : out.st.bavail;
    }
    return REPLY(request, out);
}
