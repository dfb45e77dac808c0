/* Each owner gets an open file description of its own, and its locks are that description's. */
#include "vm-launcher/files/tree/locks.h"

#include <sys/file.h>
#include <sys/mman.h>

#include "vm-launcher/files/tree/change_queue.h"

struct lock_owner {
    LIST_ENTRY(lock_owner) list;
    uint64_t id;
    uint64_t handle;
    bool is_flock;
    int fd;
};

static int count_descriptor(struct file_tree *tree, int fd)
{
    if (fd < 0)
        return fd == -EMFILE ? -ENOLCK : fd;
    tree->descriptor_count++;
    tree->lock_count++;
    return fd;
}

static void close_counted(struct file_tree *tree, int *fd)
{
    tree->descriptor_count -= *fd >= 0;
    tree->lock_count -= *fd >= 0;
    fd_close(fd);
}

/* The guest must not hold up the host with a file that it only shadows. So it locks an empty file
 * instead, which also stays the same when the shadow is made. */
static int ensure_stand_in(struct file_tree *tree, struct open_file *file)
{
    if (file->lock_stand_in < 0) {
        int fd = count_descriptor(tree, or_errno(memfd_create("locks", MFD_CLOEXEC)));

        PASS_ON(fd);
        file->lock_stand_in = fd;
    }
    return 0;
}

static int reopen_for_locks(const struct file_tree *tree, const struct open_file *file)
{
    int fd = tree->setup.plan->volumes[file->node->volume].is_read_only ? -EROFS
                                                                        : reopen(file->fd, O_RDWR);

    return fd >= 0 || fd == -EMFILE ? fd : reopen(file->fd, O_RDONLY);
}

/* SQLite shares the index of a write-ahead log through a mapping of this file. The guest's mapping
 * is a copy, so the guest and the host would corrupt the database if they used it together. */
static bool is_shared_through_memory(const struct open_file *file)
{
    return file->node->links && span_ends_with(span_of(file->node->links->name), SPAN("-shm"));
}

static struct lock_owner *find_owner(const struct open_file *file,
                                     const struct lock_request *request)
{
    struct lock_owner *owner;

    LIST_FOREACH (owner, &file->lock_owners, list)
        if (owner->id == request->owner && owner->is_flock == request->is_flock)
            break;
    return owner;
}

/* One lock on the whole of the host's file stands for all of the guest's. */
static int keep_host_out(struct file_tree *tree, struct open_file *file)
{
    struct flock whole = {.l_type = F_WRLCK};
    int fd = count_descriptor(tree, reopen_for_locks(tree, file));

    PASS_ON(fd);
    if (fcntl(fd, F_OFD_SETLK, &whole) < 0) {
        close_counted(tree, &fd);
        return -EAGAIN;
    }
    file->exclusion = fd;
    return 0;
}

static int add_owner(struct file_tree *tree, struct open_file *file,
                     const struct lock_request *request, struct lock_owner **out)
{
    bool excludes_host = !file->is_shadowed && is_shared_through_memory(file);
    AUTO_FREE struct lock_owner *owner = malloc(sizeof *owner);

    if (!owner || tree->lock_count >= tree->setup.open_files_max / 2)
        return -ENOLCK;
    if (excludes_host && file->exclusion < 0)
        PASS_ON(keep_host_out(tree, file));
    if (file->is_shadowed || excludes_host)
        PASS_ON(ensure_stand_in(tree, file));

    int fd = count_descriptor(tree, file->lock_stand_in >= 0 ? reopen(file->lock_stand_in, O_RDWR)
                                                             : reopen_for_locks(tree, file));

    PASS_ON(fd);
    *owner = (struct lock_owner){
        .id = request->owner, .handle = request->handle, .is_flock = request->is_flock, .fd = fd};
    LIST_INSERT_HEAD(&file->lock_owners, owner, list);
    *out = MOVE(owner);
    return 0;
}

static int ensure_owner(struct file_tree *tree, struct open_file *file,
                        const struct lock_request *request, struct lock_owner **owner)
{
    if ((*owner = find_owner(file, request)))
        return 0;
    PASS_ON(open_file_use(tree, file, ACCESS_READ));
    return add_owner(tree, file, request, owner);
}

/* Whoever held the lock before may have written in a way that no watch has seen. */
static void refresh_guests_cache(struct file_tree *tree, struct open_file *file, int fd,
                                 bool unlocks)
{
    const struct link *link = file->node->links;
    struct statx status;

    if (file->lock_stand_in >= 0 || status_at(fd, "", &status) < 0)
        return;

    bool is_watched = link && link->folder->is_watched && status.stx_nlink == 1;

    if (!unlocks && (!is_watched || stamp_of(&status) != file->stamp_at_unlock))
        change_drop_content(tree, file->node);
    file->stamp_at_unlock = stamp_of(&status);
}

int locks_set(struct file_tree *tree, struct open_file *file, const struct lock_request *request)
{
    struct flock range = request->range;
    bool unlocks = range.l_type == F_UNLCK;
    int operation = unlocks ? LOCK_UN : range.l_type == F_WRLCK ? LOCK_EX : LOCK_SH;
    struct lock_owner *owner;

    if (unlocks && !find_owner(file, request))
        return 0;
    PASS_ON(ensure_owner(tree, file, request, &owner));
    if (!unlocks)
        owner->handle = request->handle;
    PASS_ON(or_errno(request->is_flock ? flock(owner->fd, operation | LOCK_NB)
                                       : fcntl(owner->fd, F_OFD_SETLK, &range)));
    refresh_guests_cache(tree, file, owner->fd, unlocks);
    return 0;
}

int locks_test(struct file_tree *tree, struct open_file *file, struct lock_request *request)
{
    struct lock_owner *owner;
    int result = ensure_owner(tree, file, request, &owner);

    if (result == -EAGAIN) {
        request->range = (struct flock){.l_type = F_WRLCK};
        return 0;
    }
    return result < 0 ? result : or_errno(fcntl(owner->fd, F_OFD_GETLK, &request->range));
}

static void drop_owners(struct file_tree *tree, struct open_file *file, const uint64_t *handle)
{
    struct lock_owner *next;

    for (struct lock_owner *owner = LIST_FIRST(&file->lock_owners); owner; owner = next) {
        next = LIST_NEXT(owner, list);
        if (handle && owner->handle != *handle)
            continue;
        LIST_REMOVE(owner, list);
        close_counted(tree, &owner->fd);
        free(owner);
    }
    if (LIST_EMPTY(&file->lock_owners)) {
        close_counted(tree, &file->lock_stand_in);
        close_counted(tree, &file->exclusion);
    }
}

void locks_drop_handle(struct file_tree *tree, struct open_file *file, uint64_t handle)
{
    drop_owners(tree, file, &handle);
}

void locks_drop_all(struct file_tree *tree, struct open_file *file)
{
    drop_owners(tree, file, NULL);
}
