#include "vm-launcher/files/tree/watches.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "base/descriptor_path.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/recorder.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
    WATCHED_EVENTS = NAME_EVENTS | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE,
    EVENTS_SIZE = 16 << 10,
    READS_PER_TURN = 64,
};

struct watches {
    int inotify;
    struct table folders; /* by watch: the first of its nodes */
    bool were_spent;
};

struct watches *watches_new(void)
{
    struct watches *watches = calloc(1, sizeof *watches);

    if (watches)
        watches->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return watches;
}

void watches_free(struct watches *watches)
{
    if (!watches)
        return;
    fd_close(&watches->inotify);
    table_forget(&watches->folders);
    free(watches);
}

int watches_descriptor(const struct file_tree *tree)
{
    return tree->watches->inotify;
}

/* Other file systems may be changed by another machine, which inotify does not see. */
static bool is_on_local_disk(int fd)
{
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                     ZFS_MAGIC,        BCACHEFS_MAGIC};
    struct statfs system;

    if (fstatfs(fd, &system) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if ((uint32_t)system.f_type == local[i])
            return true;
    return false;
}

static struct span key_of(const int *watch)
{
    return span_bytes(watch, sizeof *watch);
}

static void note_spent(struct file_tree *tree)
{
    if (!tree->watches->were_spent)
        report_event(tree, REPORT_WATCHES_SPENT);
    tree->watches->were_spent = true;
}

void watch_add(struct file_tree *tree, struct file_node *folder, const struct place *place)
{
    struct watches *watches = tree->watches;

    /* If the host makes a folder under the guest's own, that is an event in the one above. */
    folder->is_watched |=
        place->layer == LAYER_SHADOW && folder->links && folder->links->folder->is_watched;
    if (place->layer != LAYER_HOST || folder->watch)
        return;

    AUTO_CLOSE int fd = place_open(tree, place, O_PATH | O_DIRECTORY);
    bool may_watch = watches->inotify >= 0 && watches->folders.count < tree->setup.watches_max;
    int watch = fd >= 0 && may_watch
                    ? inotify_add_watch(watches->inotify, descriptor_path_of(fd).text,
                                        WATCHED_EVENTS | IN_EXCL_UNLINK)
                    : -1;

    if (watch < 0) {
        if (fd >= 0 && (!may_watch || errno == ENOSPC))
            note_spent(tree);
        return;
    }
    folder->next_watcher = table_get(&watches->folders, key_of(&watch));
    if (result_failed(table_put(&watches->folders, key_of(&watch), folder)))
        return;
    folder->watch = watch;
    folder->is_watched = is_on_local_disk(fd);
}

void watch_remove(struct file_tree *tree, struct file_node *folder)
{
    struct watches *watches = tree->watches;
    int watch = folder->watch;
    struct file_node *first = watch ? table_remove(&watches->folders, key_of(&watch)) : NULL;

    for (struct file_node **at = &first; *at; at = &(*at)->next_watcher)
        if (*at == folder) {
            *at = folder->next_watcher;
            break;
        }
    folder->watch = 0;
    folder->is_watched = false;
    if (watch && (!first || result_failed(table_put(&watches->folders, key_of(&watch), first))))
        inotify_rm_watch(watches->inotify, watch);
}

static bool is_own(const struct file_tree *tree, const struct own_change *own,
                   const struct file_node *folder, const struct inotify_event *event)
{
    const char *name = event->len ? event->name : "";

    if (!own || (own->is_only_closed && !(event->mask & IN_CLOSE_WRITE)))
        return false;
    for (size_t i = 0; i < COUNT_OF(own->names); i++)
        if (own->names[i].folder == folder->id && strcmp(own->names[i].name, name) == 0)
            return true;

    const struct link *link = links_find(&tree->nodes, folder, name);

    return *name ? link && link->node->id == own->node : folder->id == own->node;
}

/* The settings or a link among the hooks may now name other programs. */
static bool may_change_what_git_runs(const struct file_node *folder, const struct place *place)
{
    bool is_in_hooks = !place->treatment.is_in_git_folder ||
                       (folder->links && strcmp(folder->links->name, "hooks") == 0);

    return strcmp(place->name, ".git") == 0 ||
           (place->treatment.is_run_by_git && (is_in_hooks || strcmp(place->name, "config") == 0 ||
                                               strcmp(place->name, "hooks") == 0));
}

/* A file that the guest knows keeps its node under the new name. */
static void follow_arrival(struct file_tree *tree, struct file_node *folder,
                           const struct place *place)
{
    struct file_node *node;

    if (nodes_find(&tree->nodes, place->volume, place->file))
        node_learn(tree, folder, place, &node);
}

/* What is there now counts, because the event may be old. */
static void pass_on_event(struct file_tree *tree, struct file_node *folder,
                          const struct inotify_event *event)
{
    struct link *link = links_find(&tree->nodes, folder, event->name);
    struct host_change change = {.folder = folder->id,
                                 .file = link ? link->node->id : 0,
                                 .events = event->mask & (WATCHED_EVENTS | IN_ISDIR),
                                 .cookie = event->cookie};
    PLACE(place);

    if (place_enter_node(tree, folder, &place) < 0 || place_look(tree, &place, event->name) < 0) {
        change_drop_name(tree, folder, event->name);
        return;
    }
    if (event->mask & (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE) &&
        may_change_what_git_runs(folder, &place))
        repository_study_again(tree, folder);
    if (place.shadow.stx_mode && !S_ISDIR(place.shadow.stx_mode))
        return;
    if (place.treatment.is_hidden && !link)
        return;

    bool is_same = link && place.layer != LAYER_NONE && file_id_equal(link->node->file, place.file);

    change.effects = link ? CHANGE_DROP_FILE : 0;
    if (!is_same || event->mask & NAME_EVENTS)
        change.effects |= CHANGE_DROP_FOLDER | (is_same ? CHANGE_EXPIRE_NAME : CHANGE_DROP_NAME);
    if (link)
        link->node->was_read = link->node->is_guests_own = false;
    if (link && !is_same) {
        if (!link->node->links->next && !(event->mask & IN_MOVED_FROM))
            change.effects |= CHANGE_FILE_IS_GONE;
        link_remove(&tree->nodes, link);
    }
    if (!is_same && place.layer != LAYER_NONE)
        follow_arrival(tree, folder, &place);
    change_add(tree, change, event->name);
}

static void handle_event(struct file_tree *tree, const struct inotify_event *event,
                         const struct own_change *own)
{
    struct file_node *folder = table_get(&tree->watches->folders, key_of(&event->wd));
    const char *name = event->len ? event->name : "";

    if (event->mask & IN_Q_OVERFLOW)
        change_expire_all(tree);
    if (folder)
        folder->lookups++; /* so that it outlasts the names in it */
    while (folder) {
        struct file_node *done = folder;

        if (!is_own(tree, own, folder, event)) {
            tree->epoch++;
            if (*name)
                pass_on_event(tree, folder, event);
            else if (event->mask & IN_ATTRIB)
                change_drop_content(tree, folder);
        }
        if ((folder = folder->next_watcher))
            folder->lookups++;
        if (event->mask & IN_IGNORED)
            watch_remove(tree, done);
        done->lookups--;
        node_free_if_unused(&tree->nodes, done);
    }
}

void watches_read(struct file_tree *tree, const struct own_change *own)
{
    _Alignas(struct inotify_event) char events[EVENTS_SIZE];

    for (int i = 0; i < READS_PER_TURN; i++) {
        ssize_t len = read(tree->watches->inotify, events, sizeof events);

        for (ssize_t at = 0; at < len;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);

            handle_event(tree, event, own);
            at += (ssize_t)(sizeof *event + event->len);
        }
        if (len < (ssize_t)(sizeof events - sizeof(struct inotify_event) - NAME_MAX - 1))
            return;
    }
}
