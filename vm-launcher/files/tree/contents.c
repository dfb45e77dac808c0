#include "vm-launcher/files/tree/contents.h"

#include <stdio.h>

#include "base/fd_io.h"
#include "policy/covers/usual_names.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/inspect/client.h"

#define NEW_COPY "new"

enum {
    BLOCK_SIZE = 4096,
    REDACTED_TOTAL_MAX = 256 << 20,
};

static bool has_hash(const struct mark *mark, struct span bytes)
{
    struct sha256 hash = sha256_of(bytes);

    return mark && mark->has_verdict && span_equal(sha256_span(&hash), sha256_span(&mark->hash));
}

/* A copy is named by its path and its text. So it stays for `diff` whatever comes to that path, and
 * while the text is the same it keeps its inode, and the guest its node. */
static int store_redacted(struct file_tree *tree, const struct place *place, struct span text,
                          struct sha256 *copy)
{
    const struct sha256 parts[] = {sha256_of(span_of(place->path)), sha256_of(text)};
    int folder = tree->shadows.redacted;
    struct statx status;

    *copy = sha256_of(span_bytes(parts, sizeof parts));

    struct redacted_name name = redacted_name_of(copy);

    if (status_at(folder, name.text, &status) == 0)
        return 0;
    /* The guest can give one file ever new paths, by renaming its folder. */
    if ((tree->shadows.redacted_size += text.len + BLOCK_SIZE) > REDACTED_TOTAL_MAX)
        return -ENOSPC;

    AUTO_CLOSE int fd = openat(folder, NEW_COPY, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || result_failed(fd_write_all(fd, text)))
        return or_errno(-1);
    return or_errno(renameat(folder, NEW_COPY, folder, name.text));
}

static int ask_inspector(struct file_tree *tree, const struct place *place, struct span bytes,
                         struct mark *mark)
{
    static const enum origin_view views[] = {
        [FILE_HIDDEN] = VIEW_HIDDEN, [FILE_REDACTED] = VIEW_REDACTED, [FILE_AS_IS] = VIEW_AS_IS};
    const struct inspected_file file = {.path = place->host_path,
                                        .content = place->treatment.content,
                                        .is_secret_source = place->treatment.is_secret_source,
                                        .bytes = bytes};
    CLEANUP(buffer_free) struct buffer redacted = {0};
    enum file_verdict verdict = FILE_HIDDEN;
    struct error err;

    mark->has_verdict = false;
    if (result_failed(inspector_judge(tree->setup.inspector, &file, &verdict, &redacted, &err))) {
        notice("%s", err.text);
        return -EIO;
    }
    if (verdict == FILE_REDACTED)
        PASS_ON(store_redacted(tree, place, buffer_span(&redacted), &mark->redacted_copy));
    if (verdict != FILE_AS_IS)
        mark_content(mark, &place->treatment);
    mark->has_verdict = true;
    mark->view = views[verdict];
    mark->hash = sha256_of(bytes);
    return 0;
}

static bool is_too_large_to_matter(const struct place *place)
{
    return place->treatment.content == CONTENT_MAYBE_KEY;
}

/* Bytes that the guest may see are harmless under any name. A redacted copy belongs to one path. */
static int judge_bytes(struct file_tree *tree, struct place *place, struct span bytes)
{
    struct mark *mark = mark_ensure(tree, file_id_of(&place->host));
    uint64_t path_hash = name_hash(&tree->nodes, 0, place->path);

    if (!mark)
        return -ENOMEM;
    if (!has_hash(mark, bytes) || (mark->view != VIEW_AS_IS && mark->path_hash != path_hash))
        PASS_ON(ask_inspector(tree, place, bytes, mark));
    mark->stamp = stamp_of(&place->host);
    mark->path_hash = path_hash;
    place->view = mark->view;
    place->redacted_copy = mark->redacted_copy;
    return 0;
}

int contents_judge(struct file_tree *tree, struct place *place)
{
    const struct mark *mark = mark_find(tree, place->file);

    if (mark && mark->has_verdict && mark->view == VIEW_AS_IS &&
        mark->stamp == stamp_of(&place->host))
        return 0;

    CLEANUP(buffer_free) struct buffer bytes = {0};
    AUTO_CLOSE int fd = place_open(tree, place, O_RDONLY);
    int result = fd < 0 ? fd
                 : place->host.stx_size > INSPECTED_SIZE_MAX
                     ? -EFBIG
                     : read_whole(fd, INSPECTED_SIZE_MAX, &bytes);

    if (result == 0)
        return judge_bytes(tree, place, buffer_span(&bytes));
    if (result != -EFBIG && result != -EACCES)
        return result;
    place->view = result == -EFBIG && is_too_large_to_matter(place) ? VIEW_AS_IS : VIEW_HIDDEN;
    return 0;
}

int contents_read(struct file_tree *tree, struct place *place, int fd, struct buffer *out)
{
    struct statx status;

    PASS_ON(status_at(fd, "", &status));

    const struct mark *mark = mark_find(tree, file_id_of(&status));
    int result =
        status.stx_size > INSPECTED_SIZE_MAX ? -EFBIG : read_whole(fd, INSPECTED_SIZE_MAX, out);

    if (result == -EFBIG)
        return place && is_too_large_to_matter(place) ? NEEDS_NO_GUARD : -ESTALE;
    PASS_ON(result);
    if (!place)
        return has_hash(mark, buffer_span(out)) && mark->view == VIEW_AS_IS ? 0 : -ESTALE;
    PASS_ON(judge_bytes(tree, place, buffer_span(out)));
    return place->view == VIEW_AS_IS ? 0 : -ESTALE;
}

int contents_approve(struct file_tree *tree, struct file_id file, struct span bytes)
{
    struct mark *mark = mark_ensure(tree, file);

    if (!mark)
        return -ENOMEM;
    mark->has_verdict = true;
    mark->view = VIEW_AS_IS;
    mark->hash = sha256_of(bytes);
    mark->stamp = 0;
    return 0;
}

static bool may_be_unknown_key(const struct file_tree *tree, const struct place *place)
{
    const struct treatment *treatment = &place->treatment;

    if (place->layer != LAYER_HOST || !S_ISREG(place->host.stx_mode) || treatment->content ||
        treatment->is_exposed || treatment->is_in_git_folder ||
        place->host.stx_size < KEY_FILE_SIZE_MIN || place->host.stx_size > KEY_FILE_SIZE_MAX)
        return false;

    const struct file_node *node = nodes_find(&tree->nodes, place->volume, place->file);

    return !node || !node->is_guests_own;
}

/* Puts the file under guard if it starts like a key. */
static int sniff(struct file_tree *tree, struct place *place, int fd)
{
    char start[KEY_START_LEN];
    int len = or_errno(pread(fd, start, sizeof start, 0));

    if (len < 0 || !starts_like_key(span_bytes(start, (size_t)len)))
        return len < 0 ? len : 0;

    struct mark *mark = mark_ensure(tree, place->file);

    if (!mark)
        return -ENOMEM;
    mark->content = place->treatment.content = CONTENT_MAYBE_KEY;
    tree->epoch++;
    return 0;
}

int contents_sniff_if_likely(struct file_tree *tree, struct place *place)
{
    bool is_likely = !(place->host.stx_mode & (S_IRGRP | S_IROTH)) || !strchr(place->name, '.');
    AUTO_CLOSE int fd =
        is_likely && may_be_unknown_key(tree, place) ? place_open(tree, place, O_RDONLY) : -1;

    return fd < 0 ? 0 : sniff(tree, place, fd);
}

int contents_sniff(struct file_tree *tree, struct place *place, int fd)
{
    const struct file_node *node = nodes_find(&tree->nodes, place->volume, place->file);

    if (!may_be_unknown_key(tree, place))
        return 0;
    PASS_ON(sniff(tree, place, fd));
    if (!place->treatment.content)
        return 0;
    PASS_ON(place_look_again(tree, place));
    if (place->view == VIEW_AS_IS && place_is_guarded(place))
        return 0;
    if (node && node->links)
        change_drop_name(tree, node->links->folder, node->links->name);
    return -ESTALE;
}
