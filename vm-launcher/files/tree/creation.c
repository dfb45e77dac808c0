#include "vm-launcher/files/tree/creation.h"

#include "base/descriptor_path.h"
#include "vm-launcher/files/tree/contents.h"
#include "vm-launcher/files/tree/copies.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/shadows.h"

int place_check_changeable(const struct file_tree *tree, const struct place *place)
{
    if (!place->folder_len)
        return -EBUSY;
    return place_volume(tree, place)->is_read_only ? -EROFS : 0;
}

int check_mode(mode_t mode)
{
    return !S_ISDIR(mode) && mode & (S_ISUID | S_ISGID) ? -EPERM : 0;
}

int make_at(int folder, const char *name, const struct new_file *file)
{
    mode_t permissions = file->mode & ALLPERMS;

    PASS_ON(check_mode(file->mode));
    switch (file->mode & S_IFMT) {
    case S_IFREG:
        return or_errno(openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
    case S_IFDIR:
        return or_errno(mkdirat(folder, name, permissions));
    case S_IFLNK:
        return file->target ? or_errno(symlinkat(file->target, folder, name)) : -EINVAL;
    case S_IFIFO:
    case S_IFSOCK:
        return or_errno(mknodat(folder, name, file->mode & (S_IFMT | ACCESSPERMS), 0));
    default:
        return -EPERM;
    }
}

/* A draft is made elsewhere, so it inherits nothing by itself. */
static int inherit_group_bit(const struct file_tree *tree, const struct place *place, mode_t mode)
{
    struct statx folder;

    PASS_ON(status_at(place->shadow_folder, "", &folder));
    if (!S_ISDIR(mode) || !(folder.stx_mode & S_ISGID))
        return 0;
    return or_errno(fchmodat(tree->setup.store, SHADOW_DRAFT, (mode & ALLPERMS) | S_ISGID, 0));
}

/* Only a shared volume drops the shadows of a folder that the host lacks. */
static int mark_if_guests_folder(struct file_tree *tree, const struct place *place, mode_t mode)
{
    struct statx made;

    if (!S_ISDIR(mode) || S_ISDIR(place->host.stx_mode) || place_volume(tree, place)->is_private)
        return 0;
    PASS_ON(status_at(place->shadow_folder, place->name, &made));

    struct mark *mark = mark_ensure(tree, file_id_of(&made));

    if (!mark)
        return -ENOMEM;
    mark->is_guests_folder = true;
    return 0;
}

static int make_shadow(struct file_tree *tree, struct place *place, const struct new_file *file,
                       int *fd)
{
    PASS_ON(shadow_begin_draft(tree, 0));
    PASS_ON(shadow_make_folder(tree, place));

    int made = make_at(tree->setup.store, SHADOW_DRAFT, file);

    PASS_ON(made);
    *fd = S_ISREG(file->mode) ? made : -1;
    PASS_ON(inherit_group_bit(tree, place, file->mode));
    PASS_ON(shadow_put_draft(tree, place));
    return mark_if_guests_folder(tree, place, file->mode);
}

static int make_on_host(struct file_tree *tree, struct place *place, const struct new_file *file,
                        int *fd)
{
    int made = make_at(place->host_folder, place->name, file);
    struct statx status;

    PASS_ON(made);
    *fd = S_ISREG(file->mode) ? made : -1;
    if (*fd < 0 || !place->treatment.content)
        return 0;
    PASS_ON(status_at(*fd, "", &status));
    PASS_ON(contents_approve(tree, file_id_of(&status), SPAN("")));
    mark_find(tree, file_id_of(&status))->is_guests_draft = place->treatment.is_draft;
    return 0;
}

/* Takes over `fd`, which may be an error. */
static int set_mode(int fd, mode_t mode)
{
    PASS_ON(fd);

    AUTO_CLOSE int folder = fd;

    return or_errno(fchmodat(AT_FDCWD, descriptor_path_of(folder).text, mode & ALLPERMS, 0));
}

int folder_set_mode(struct file_tree *tree, struct place *place, mode_t mode)
{
    if (S_ISDIR(place->shadow.stx_mode))
        PASS_ON(
            set_mode(open_beneath(place->shadow_folder, place->name, O_PATH | O_DIRECTORY), mode));
    if (!place_is_shadowed(tree, place, S_IFDIR))
        PASS_ON(set_mode(place_open(tree, place, O_PATH), mode));
    return place_look_again(tree, place);
}

int place_create(struct file_tree *tree, struct place *place, const struct new_file *file, int *fd)
{
    PASS_ON(place_check_changeable(tree, place));
    if (place->layer != LAYER_NONE)
        return -EEXIST;
    PASS_ON(place_is_shadowed(tree, place, file->mode & S_IFMT)
                ? make_shadow(tree, place, file, fd)
                : make_on_host(tree, place, file, fd));
    PASS_ON(place_look_again(tree, place));
    if (place_type(place) != (file->mode & S_IFMT))
        return -ESTALE;
    /* The host may have kept a folder here, for the covered files in it. */
    return S_ISDIR(place->shadow.stx_mode) && place->shadow.stx_mode != place->status.stx_mode
               ? folder_set_mode(tree, place, place->shadow.stx_mode)
               : 0;
}

int carry_approval(struct file_tree *tree, struct place *from, const struct place *to)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    if (!S_ISREG(place_type(from)) || !place_treatment_as(tree, to, S_IFREG).content)
        return 0;

    AUTO_CLOSE int fd = place_open(tree, from, O_RDONLY);

    PASS_ON(fd);

    int result = read_visible(tree, from, fd, &bytes);

    if (result == -EFBIG)
        return place_treatment_as(tree, to, S_IFREG).content == CONTENT_MAYBE_KEY ? 0 : result;
    return result < 0 ? result : contents_approve(tree, from->file, buffer_span(&bytes));
}

static int link_on_host(struct file_tree *tree, struct place *from, const struct place *to)
{
    AUTO_CLOSE int fd = place_open(tree, from, O_PATH);

    PASS_ON(fd);
    PASS_ON(carry_approval(tree, from, to));
    return or_errno(linkat(AT_FDCWD, descriptor_path_of(fd).text, to->host_folder, to->name,
                           AT_SYMLINK_FOLLOW));
}

/* A write or a read through one name would escape what holds for the other. */
static bool can_share_file(const struct file_tree *tree, const struct place *from,
                           const struct place *to)
{
    return from->treatment.is_exposed == to->treatment.is_exposed &&
           !is_run_at(tree, from->volume, from->path) && !is_run_at(tree, to->volume, to->path);
}

int place_link(struct file_tree *tree, struct place *from, struct place *to)
{
    mode_t type = place_type(from);

    PASS_ON(place_check_changeable(tree, to));
    if (to->layer != LAYER_NONE)
        return -EEXIST;
    if (S_ISDIR(type))
        return -EPERM;

    bool is_shadowed = place_is_shadowed(tree, from, type);

    /* One file cannot have two treatments. Programs make a copy after this error. */
    if (from->volume != to->volume || is_shadowed != place_is_shadowed(tree, to, type) ||
        (!is_shadowed && !can_share_file(tree, from, to)))
        return -EXDEV;
    if (is_shadowed) {
        PASS_ON(copy_up(tree, from, true));
        PASS_ON(place_look_again(tree, to));
        PASS_ON(shadow_link(tree, from, to));
    } else {
        PASS_ON(link_on_host(tree, from, to));
    }
    tree->epoch++;
    PASS_ON(place_look_again(tree, from));
    return place_look_again(tree, to);
}
