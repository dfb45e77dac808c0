/* A place is one name in a volume: what the host has there, what the guest has put there, and
 * which of the two the guest sees. */
#pragma once

#include "vm-launcher/files/tree/status.h"
#include "vm-launcher/files/tree/tree.h"

enum file_layer {
    LAYER_NONE,
    LAYER_HOST, /* a folder may have shadows in it */
    LAYER_REDACTED,
    LAYER_SHADOW,
};

struct place {
    /* The folder. Each descriptor is O_PATH, or -1 if that layer lacks the folder. */
    int host_folder;
    int shadow_folder;
    size_t folder_len; /* of its part of `path`, with the slash */

    size_t volume;
    char path[PATH_MAX];
    const char *name;
    char host_path[2 * PATH_MAX];
    struct treatment treatment;

    struct statx host;     /* the mode is 0 if the host has nothing */
    struct statx shadow;   /* the same; this may be a whiteout */
    enum origin_view view; /* of the host's file; not worked out under a shadow that replaces it */
    struct sha256 redacted_copy; /* with VIEW_REDACTED */
    bool is_blocked;             /* hidden, but listed */

    enum file_layer layer;
    struct statx status; /* of what the guest sees */
    struct file_id file;
};

/* Declares a place, which is closed when its scope ends. The rest is too large to be zeroed. */
#define PLACE(name)                         \
    CLEANUP(place_close) struct place name; \
    (name).host_folder = (name).shadow_folder = -1

void place_close(struct place *place);

/* Opens a folder, in which place_look() can then look at any number of names. "" is the folder of
 * all volumes. */
int place_enter(struct file_tree *tree, const char *folder, struct place *place);
int place_enter_node(struct file_tree *tree, const struct file_node *folder, struct place *place);
/* Succeeds too if the guest finds nothing there. */
int place_look(struct file_tree *tree, struct place *place, const char *name);
/* After a change. */
int place_look_again(struct file_tree *tree, struct place *place);
/* place_enter() and place_look() in one. */
int place_find(struct file_tree *tree, const char *path, struct place *place);

static inline mode_t place_type(const struct place *place)
{
    return place->layer == LAYER_NONE ? 0 : place->status.stx_mode & S_IFMT;
}

static inline const struct shared_volume *place_volume(const struct file_tree *tree,
                                                       const struct place *place)
{
    return &tree->setup.plan->volumes[place->volume];
}

/* Whether the guest reads a file of the host's here only after a search of its bytes. */
static inline bool place_is_guarded(const struct place *place)
{
    return place->layer == LAYER_HOST && S_ISREG(place->host.stx_mode) && place->treatment.content;
}

/* The treatment of something else that is to be put here. */
struct treatment place_treatment_as(struct file_tree *tree, const struct place *place, mode_t type);
/* Whether a change to what is here, or something new of this type, goes to a shadow. */
bool place_is_shadowed(struct file_tree *tree, const struct place *place, mode_t type);
/* Whether all below one folder would be treated as before if it were moved to the other place. */
bool places_are_treated_alike(struct file_tree *tree, const struct place *one,
                              const struct place *other);

/* Opens what the guest sees, and fails with -ESTALE if that has been replaced since the look. */
int place_open(const struct file_tree *tree, const struct place *place, int flags);
int place_read_link(const struct file_tree *tree, const struct place *place, char target[PATH_MAX]);

/* Visits the names in the folder that `place` has entered: the host's, and then the shadows. A name
 * may come twice, and may be one that the guest does not see. Stops at a result other than 0. */
typedef int name_visitor(const char *name, void *context);
int place_each_name(const struct place *place, name_visitor *visit, void *context);
