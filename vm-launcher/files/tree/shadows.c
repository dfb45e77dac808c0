#include "vm-launcher/files/tree/shadows.h"

#include <stdio.h>

#include "base/fd_io.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/recorder.h"

enum {
    /* The rest is for origins, without which no file of the host's can be shadowed. */
    JOURNAL_MAX_FOR_MOVES = SHADOWS_FILE_MAX / 16
};

uint64_t shadows_room(const struct file_tree *tree)
{
    struct statx disk = {0};

    status_at(tree->setup.disk, "", &disk);

    int64_t room = (int64_t)tree->setup.plan->disk_size - blocks_size(&disk) - tree->shadows.size;

    return room > 0 ? (uint64_t)room : 0;
}

bool shadows_are_over_limit(const struct file_tree *tree)
{
    return tree->shadows.size > (int64_t)tree->setup.plan->disk_size;
}

int shadows_check_room(struct file_tree *tree, uint64_t size)
{
    if (size <= shadows_room(tree))
        return 0;
    if (!tree->shadows.was_full)
        report_event(tree, REPORT_SHADOWS_FULL);
    tree->shadows.was_full = true;
    return -ENOSPC;
}

/* The folder gets the mode of the host's, which it will be merged with. */
static int make_scaffold(struct file_tree *tree, const char *path, int parent, const char *name)
{
    struct statx host;
    struct statx made;

    if (mkdirat(parent, name, 0700) < 0)
        return errno == EEXIST ? 0 : or_errno(-1);
    PASS_ON(status_at(parent, name, &made));
    tree->shadows.size += SHADOW_NAME_COST + made.stx_blksize;
    PASS_ON(status_at(tree->setup.volumes, path, &host));
    return or_errno(fchmodat(parent, name, host.stx_mode & ALLPERMS, 0));
}

int shadow_make_folder(struct file_tree *tree, struct place *place)
{
    if (place->shadow_folder >= 0)
        return 0;

    AUTO_CLOSE int folder = open_beneath(tree->shadows.files, ".", O_PATH);
    char path[PATH_MAX];

    tree->shadows.exist[place->volume] = true;
    memcpy(path, place->path, place->folder_len);
    for (char *name = path, *end; folder >= 0 && name < path + place->folder_len; name = end + 1) {
        AUTO_CLOSE int parent = fd_move(&folder);

        end = rawmemchr(name, '/');
        *end = '\0';
        PASS_ON(make_scaffold(tree, path, parent, name));
        folder = open_beneath(parent, name, O_PATH | O_DIRECTORY);
        *end = '/';
    }
    PASS_ON(folder);
    place->shadow_folder = fd_move(&folder);
    return 0;
}

static bool hash_hosts_file(const struct file_tree *tree, const struct place *place,
                            struct sha256 *hash)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    char target[PATH_MAX];

    if (place->view != VIEW_AS_IS || place->layer != LAYER_HOST ||
        place->host.stx_size > ORIGIN_HASHED_SIZE_MAX)
        return false;
    if (S_ISLNK(place->host.stx_mode)) {
        ssize_t len = readlinkat(place->host_folder, place->name, target, sizeof target);

        *hash = sha256_of(span_bytes(target, len > 0 ? (size_t)len : 0));
        return len > 0;
    }

    AUTO_CLOSE int fd = S_ISREG(place->host.stx_mode) ? place_open(tree, place, O_RDONLY) : -1;

    if (fd < 0 || read_whole(fd, ORIGIN_HASHED_SIZE_MAX, &bytes) < 0)
        return false;
    *hash = sha256_of(buffer_span(&bytes));
    return true;
}

static int add_to_journal(struct file_tree *tree, const struct buffer *record, off_t size_max)
{
    if (record->failed)
        return -ENOMEM;

    off_t end = lseek(tree->shadows.origins, 0, SEEK_END);

    if (end + (off_t)record->len > size_max)
        return -ENOSPC;
    tree->shadows.size += (int64_t)record->len;
    if (!result_failed(fd_write_all(tree->shadows.origins, buffer_span(record))))
        return 0;

    int failure = or_errno(-1);

    /* Half a record would hide all that follow it. */
    return ftruncate(tree->shadows.origins, end) == 0 ? failure : -EIO;
}

int shadow_note_origin(struct file_tree *tree, const struct place *place)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct shadow_origin origin = {.path = place->path,
                                   .view = place->view,
                                   .redacted_copy = place->redacted_copy,
                                   .mode = place->host.stx_mode,
                                   .size = place->host.stx_size,
                                   .inode = place->host.stx_ino,
                                   .changed_ns = nanoseconds_of(place->host.stx_ctime)};

    if (!place->host.stx_mode || (place->shadow.stx_mode && place->layer != LAYER_HOST))
        return 0;
    origin.has_hash = hash_hosts_file(tree, place, &origin.hash);
    origin_encode(&encoded, &origin);
    return add_to_journal(tree, &encoded, SHADOWS_FILE_MAX);
}

int shadow_move_folder(struct file_tree *tree, const struct place *from, const struct place *to)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    PASS_ON(or_errno(renameat(from->shadow_folder, from->name, to->shadow_folder, to->name)));
    folder_move_encode(&encoded, (struct folder_move){.from = from->path, .to = to->path});
    /* The move is done, so it must not fail now. Without the record, its shadows are conflicts. */
    if (encoded.len <= shadows_room(tree))
        add_to_journal(tree, &encoded, JOURNAL_MAX_FOR_MOVES);
    return 0;
}

/* The blocks of an open file are given back when it is closed. */
static void refund(struct file_tree *tree, const struct place *place)
{
    const struct statx *gone = &place->shadow;
    const struct file_node *node = nodes_find(&tree->nodes, place->volume, file_id_of(gone));

    if (!gone->stx_mode || is_whiteout(gone->stx_mode))
        return;
    tree->shadows.size -= SHADOW_NAME_COST;
    if ((gone->stx_nlink == 1 || S_ISDIR(gone->stx_mode)) &&
        !(node && node->open && node->open->fd >= 0))
        tree->shadows.size -= S_ISDIR(gone->stx_mode) ? gone->stx_blksize : blocks_size(gone);
}

static int put_whiteout(const char *name, void *folder)
{
    return mknodat(*(int *)folder, name, WHITEOUT_MODE, 0) < 0 && errno != EEXIST ? or_errno(-1)
                                                                                  : 0;
}

/* Folders of one path are merged, so a new one must white out what the host has in the old one. */
static int cover_hosts_children(const struct place *place, int folder, const char *name)
{
    PLACE(below);

    if (!S_ISDIR(place->host.stx_mode) || place->treatment.is_hidden)
        return 0;

    AUTO_CLOSE int shadow = open_beneath(folder, name, O_PATH | O_DIRECTORY);

    PASS_ON(shadow);
    PASS_ON(below.host_folder =
                open_beneath(place->host_folder, place->name, O_PATH | O_DIRECTORY));
    return place_each_name(&below, put_whiteout, &shadow);
}

int shadow_put(struct file_tree *tree, struct place *place, int folder, const char *name)
{
    struct statx status;

    PASS_ON(status_at(folder, name, &status));
    PASS_ON(shadow_make_folder(tree, place));
    PASS_ON(shadow_note_origin(tree, place));
    tree->shadows.exist[place->volume] = true;
    if (S_ISDIR(status.stx_mode)) {
        PASS_ON(cover_hosts_children(place, folder, name));
        if (is_whiteout(place->shadow.stx_mode))
            PASS_ON(or_errno(unlinkat(place->shadow_folder, place->name, 0)));
    }
    PASS_ON(or_errno(renameat(folder, name, place->shadow_folder, place->name)));
    refund(tree, place);
    return 0;
}

static int remove_name(const char *name, void *folder)
{
    return or_errno(unlinkat(*(int *)folder, name, 0));
}

static int remove_with_whiteouts(int folder, const char *name)
{
    PLACE(inside);

    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    PASS_ON(errno == EISDIR ? 0 : or_errno(-1));
    PASS_ON(inside.shadow_folder = open_beneath(folder, name, O_PATH | O_DIRECTORY));
    PASS_ON(place_each_name(&inside, remove_name, &inside.shadow_folder));
    return or_errno(unlinkat(folder, name, AT_REMOVEDIR));
}

int shadow_begin_draft(struct file_tree *tree, uint64_t size)
{
    PASS_ON(shadows_check_room(tree, SHADOW_NAME_COST + size));
    return remove_with_whiteouts(tree->setup.store, SHADOW_DRAFT);
}

int shadow_put_draft(struct file_tree *tree, struct place *place)
{
    struct statx status;

    PASS_ON(status_at(tree->setup.store, SHADOW_DRAFT, &status));
    PASS_ON(shadow_put(tree, place, tree->setup.store, SHADOW_DRAFT));
    tree->shadows.size += SHADOW_NAME_COST;
    if (status.stx_nlink == 1 || S_ISDIR(status.stx_mode))
        tree->shadows.size += S_ISDIR(status.stx_mode) ? status.stx_blksize : blocks_size(&status);
    return 0;
}

int shadow_remove(struct file_tree *tree, const struct place *place)
{
    if (!place->shadow.stx_mode)
        return 0;
    PASS_ON(remove_with_whiteouts(place->shadow_folder, place->name));
    refund(tree, place);
    mark_remove(tree, file_id_of(&place->shadow));
    return 0;
}

/* Removing never fails for the quota, or a full guest could not make room. */
int shadow_white_out(struct file_tree *tree, struct place *place)
{
    int store = tree->setup.store;

    PASS_ON(remove_with_whiteouts(store, SHADOW_DRAFT));
    PASS_ON(or_errno(mknodat(store, SHADOW_DRAFT, WHITEOUT_MODE, 0)));
    if (S_ISDIR(place->shadow.stx_mode)) {
        PASS_ON(shadow_note_origin(tree, place));
        PASS_ON(shadow_remove(tree, place));
        return or_errno(renameat(store, SHADOW_DRAFT, place->shadow_folder, place->name));
    }
    return shadow_put(tree, place, store, SHADOW_DRAFT);
}
