#include "vm-launcher/files/tree/place.h"

#include <dirent.h>
#include <stdio.h>
#include <time.h>

#include "vm-launcher/files/tree/contents.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/inspect/client.h"

enum {
    DRAFT_LIFE_S = 10
};

struct probe_context {
    const struct file_tree *tree;
    size_t volume;
    bool has_failed;
};

/* "" for the host's root, so that a path can follow. */
static const char *source_of(const struct file_tree *tree, size_t volume)
{
    const char *source = tree->setup.plan->volumes[volume].source;

    return source[1] ? source : "";
}

static bool is_missing(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ELOOP;
}

static bool volume_has(struct span folder, const char *name, void *context)
{
    struct probe_context *probe = context;
    size_t source_len = strlen(source_of(probe->tree, probe->volume));
    char path[2 * PATH_MAX];
    struct statx status;

    if (folder.len < source_len)
        return false;
    snprintf(path, sizeof path, "%zu%.*s/%s", probe->volume,
             SPAN_FORMAT(span_after(folder, source_len)), name);

    int result = status_at(probe->tree->setup.volumes, path, &status);

    probe->has_failed |=
        result < 0 && !is_missing(result) && result != -EACCES && result != -ENAMETOOLONG;
    return result == 0;
}

struct treatment place_treatment_as(struct file_tree *tree, const struct place *place, mode_t type)
{
    struct probe_context context = {.tree = tree, .volume = place->volume};
    struct treatment treatment =
        treatment_of(&tree->setup.plan->rules, place->host_path, type & S_IFMT,
                     &(struct host_probe){.has = volume_has, .context = &context});

    treatment.is_shadowed |= context.has_failed;
    return treatment;
}

bool places_are_treated_alike(struct file_tree *tree, const struct place *one,
                              const struct place *other)
{
    struct probe_context context = {.tree = tree, .volume = one->volume};

    return folders_are_treated_alike(&tree->setup.plan->rules, one->host_path, other->host_path,
                                     &(struct host_probe){.has = volume_has, .context = &context});
}

void place_close(struct place *place)
{
    fd_close(&place->host_folder);
    fd_close(&place->shadow_folder);
}

static bool parse_volume(const struct file_tree *tree, struct span path, size_t *volume)
{
    struct span index = span_split(&path, '/');
    uint64_t number;

    if (!span_to_number(index, tree->setup.plan->volume_count - 1, &number) ||
        (index.len > 1 && index.data[0] == '0'))
        return false;
    *volume = number;
    return true;
}

int place_enter(struct file_tree *tree, const char *folder, struct place *place)
{
    size_t len = strlen(folder);
    const char *path = len ? folder : ".";

    place_close(place);
    if (len + 1 >= sizeof place->path)
        return -ENAMETOOLONG;
    if (len && !parse_volume(tree, span_of(folder), &place->volume))
        return -ENOENT;

    int shadow = !len || tree->shadows.exist[place->volume]
                     ? open_beneath(tree->shadows.files, path, O_PATH | O_DIRECTORY)
                     : -ENOENT;

    /* A whiteout or a file of the guest's may lie over the host's folder. */
    if (shadow < 0 && shadow != -ENOENT)
        return is_missing(shadow) ? -ENOENT : shadow;

    int host = open_beneath(tree->setup.volumes, path, O_PATH | O_DIRECTORY);

    place->shadow_folder = shadow < 0 ? -1 : shadow;
    place->host_folder = host < 0 ? -1 : host;
    if (host < 0 && (shadow < 0 || !is_missing(host)))
        return is_missing(host) ? -ENOENT : host;
    memmove(place->path, folder, len);
    place->path[len] = '/';
    place->folder_len = len ? len + 1 : 0;
    place->name = place->path + place->folder_len;
    return 0;
}

int place_enter_node(struct file_tree *tree, const struct file_node *folder, struct place *place)
{
    char path[PATH_MAX] = "";

    if (!S_ISDIR(folder->type))
        return -ENOTDIR;
    if (folder != tree->nodes.root)
        PASS_ON(folder->links ? link_path(folder->links, path) : -ENOENT);
    return place_enter(tree, path, place);
}

static int status_or_nothing(int folder, const char *name, struct statx *status)
{
    int result = folder < 0 ? -ENOENT : status_at(folder, name, status);

    if (result == -ENOENT)
        *status = (struct statx){0};
    return result == -ENOENT ? 0 : result;
}

static void show(struct place *place, enum file_layer layer, const struct statx *status)
{
    place->layer = layer;
    place->status = *status;
    place->file = file_id_of(status);
}

/* A folder that both layers have stays the host's, with what the guest has changed about it. */
static void merge_folders(struct file_tree *tree, struct place *place)
{
    if (place_is_shadowed(tree, place, S_IFDIR))
        place->status.stx_mode = place->shadow.stx_mode;
    if (nanoseconds_of(place->shadow.stx_ctime) >= nanoseconds_of(place->host.stx_ctime)) {
        place->status.stx_atime = place->shadow.stx_atime;
        place->status.stx_mtime = place->shadow.stx_mtime;
        place->status.stx_ctime = place->shadow.stx_ctime;
    }
    place->status.stx_nlink = 1; /* which tells find(1) that subfolders are not counted */
}

static int show_hosts_file(struct file_tree *tree, struct place *place)
{
    struct statx copy;

    show(place, LAYER_HOST, &place->host);
    if (!place->treatment.is_hidden)
        PASS_ON(contents_sniff_if_likely(tree, place));
    if (place->treatment.is_hidden)
        place->view = VIEW_HIDDEN;
    else if (place_is_guarded(place))
        PASS_ON(contents_judge(tree, place));
    if (place->view == VIEW_HIDDEN) {
        place->is_blocked = table_get(&tree->blocked, span_of(place->host_path));
        place->layer = place->is_blocked ? LAYER_HOST : LAYER_NONE;
    } else if (place->view == VIEW_REDACTED) {
        PASS_ON(
            status_at(tree->shadows.redacted, redacted_name_of(&place->redacted_copy).text, &copy));
        copy.stx_mode = place->host.stx_mode;
        copy.stx_mtime = place->host.stx_mtime;
        show(place, LAYER_REDACTED, &copy);
    }
    return 0;
}

static bool is_guests_folder(const struct file_tree *tree, const struct statx *shadow)
{
    const struct mark *mark = mark_find(tree, file_id_of(shadow));

    return mark && mark->is_guests_folder;
}

/* The host has removed a shared folder, and that takes the shadows in it along, as on a disk. They
 * would otherwise catch all that the guest puts there later. So would a whiteout. A folder of the
 * guest's own stays, even when the reason to shadow it has gone. */
static int drop_orphan(struct file_tree *tree, struct place *place)
{
    mode_t shadow = place->shadow.stx_mode;
    char name[sizeof "removed-" + 20];

    if (place->host.stx_mode || place->host_folder < 0 || place->treatment.is_shadowed ||
        place_volume(tree, place)->is_private)
        return 0;
    if (is_whiteout(shadow)) {
        PASS_ON(or_errno(unlinkat(place->shadow_folder, place->name, 0)));
    } else if (S_ISDIR(shadow) && !is_guests_folder(tree, &place->shadow)) {
        snprintf(name, sizeof name, "removed-%ju", (uintmax_t)tree->epoch++);
        PASS_ON(or_errno(renameat(place->shadow_folder, place->name, tree->setup.store, name)));
    } else {
        return 0;
    }
    place->shadow = (struct statx){0};
    return 0;
}

int place_look_again(struct file_tree *tree, struct place *place)
{
    place->layer = LAYER_NONE;
    place->view = VIEW_AS_IS;
    place->redacted_copy = (struct sha256){0};
    place->is_blocked = false;
    PASS_ON(status_or_nothing(place->shadow_folder, place->name, &place->shadow));
    PASS_ON(status_or_nothing(place->host_folder, place->name, &place->host));

    mode_t host = place->host.stx_mode;
    mode_t own = is_whiteout(place->shadow.stx_mode) ? 0 : place->shadow.stx_mode;

    place->treatment = place_treatment_as(tree, place, host ? host : own ? own : S_IFREG);
    PASS_ON(drop_orphan(tree, place));

    mode_t shadow = place->shadow.stx_mode;

    if (host)
        PASS_ON(marks_follow(tree, place));
    if (host && (!shadow || (S_ISDIR(host) && S_ISDIR(shadow))))
        PASS_ON(show_hosts_file(tree, place));
    if (shadow && place->layer == LAYER_HOST)
        merge_folders(tree, place);
    else if (shadow && !is_whiteout(shadow))
        show(place, LAYER_SHADOW, &place->shadow);
    return 0;
}

int place_look(struct file_tree *tree, struct place *place, const char *name)
{
    size_t len = strlen(name);

    if (!len || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return -EINVAL;
    if (len > NAME_MAX || place->folder_len + len >= sizeof place->path)
        return -ENAMETOOLONG;
    memmove(place->path + place->folder_len, name, len + 1);
    if (!place->folder_len && !parse_volume(tree, span_of(name), &place->volume))
        return -ENOENT;

    const char *source = source_of(tree, place->volume);
    const char *below = strchrnul(place->path, '/');

    if (strlen(source) >= PATH_MAX)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(place->host_path, source), *source || *below ? below : "/");
    return place_look_again(tree, place);
}

int place_find(struct file_tree *tree, const char *path, struct place *place)
{
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];

    if (!span_to_string(span_bytes(path, slash ? (size_t)(slash - path) : 0), folder,
                        sizeof folder))
        return -ENAMETOOLONG;
    PASS_ON(place_enter(tree, folder, place));
    return place_look(tree, place, slash ? slash + 1 : path);
}

static bool is_tracked(const struct file_tree *tree, const struct place *place)
{
    struct error ignored;
    bool answer = false;

    return !result_failed(
               inspector_is_tracked(tree->setup.inspector, place->host_path, &answer, &ignored)) &&
           answer;
}

/* The host is saving some file through it, which may be a shadowed one. */
static bool is_hosts_young_draft(const struct place *place)
{
    const struct statx *host = &place->host;

    return place->treatment.is_draft && place->treatment.content && host->stx_mode &&
           (host->stx_mask & STATX_BTIME ? host->stx_btime : host->stx_ctime).tv_sec +
                   DRAFT_LIFE_S >=
               time(NULL);
}

bool place_is_shadowed(struct file_tree *tree, const struct place *place, mode_t type)
{
    bool is_merged = S_ISDIR(place->shadow.stx_mode) && place->layer == LAYER_HOST;

    if (place_volume(tree, place)->is_private || place->host_folder < 0 ||
        place->view != VIEW_AS_IS || (place->shadow.stx_mode && !is_merged) ||
        (place->host.stx_mode && place->treatment.is_shadowed) || is_hosts_young_draft(place))
        return true;

    bool is_decided = (place->host.stx_mode ? place->host.stx_mode & S_IFMT : S_IFREG) == type;
    struct treatment treatment =
        is_decided ? place->treatment : place_treatment_as(tree, place, type);

    return treatment.is_shadowed || (S_ISLNK(type) && treatment.is_landmark) ||
           (treatment.is_local_dotenv && !is_tracked(tree, place));
}

int place_open(const struct file_tree *tree, const struct place *place, int flags)
{
    struct statx status;
    AUTO_CLOSE int fd = -1;

    if (place->layer == LAYER_NONE)
        return -ENOENT;
    if (place->is_blocked && !S_ISDIR(place->status.stx_mode))
        return -EACCES;
    /* It may have become a pipe. */
    flags |= O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    if (place->layer == LAYER_REDACTED)
        fd = openat(tree->shadows.redacted, redacted_name_of(&place->redacted_copy).text, flags);
    else
        fd = openat(place->layer == LAYER_HOST ? place->host_folder : place->shadow_folder,
                    place->name, flags);
    if (fd < 0)
        return is_missing(-errno) ? -ESTALE : or_errno(fd);
    PASS_ON(status_at(fd, "", &status));
    return file_id_equal(file_id_of(&status), place->file) &&
                   (status.stx_mode & S_IFMT) == place_type(place)
               ? fd_move(&fd)
               : -ESTALE;
}

int place_read_link(const struct file_tree *tree, const struct place *place, char target[PATH_MAX])
{
    AUTO_CLOSE int fd = S_ISLNK(place_type(place)) ? place_open(tree, place, O_PATH) : -EINVAL;
    int len = fd < 0 ? fd : or_errno(readlinkat(fd, "", target, PATH_MAX - 1));

    PASS_ON(len);
    target[len] = '\0';
    return len;
}

DEFINE_OWNED(DIR, closedir)

static int each_name_in(int folder, name_visitor *visit, void *context)
{
    if (folder < 0)
        return 0;

    int fd = or_errno(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    PASS_ON(fd);

    OWNED(closedir) DIR *entries = fdopendir(fd);

    if (!entries) {
        close(fd);
        return -ENOMEM;
    }
    for (const struct dirent *entry; errno = 0, (entry = readdir(entries));) {
        bool is_dots = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        int result = is_dots ? 0 : visit(entry->d_name, context);

        if (result)
            return result;
    }
    return -errno;
}

int place_each_name(const struct place *place, name_visitor *visit, void *context)
{
    int result = each_name_in(place->host_folder, visit, context);

    return result ? result : each_name_in(place->shadow_folder, visit, context);
}
