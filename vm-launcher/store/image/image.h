/* Images, each converted once to the file that a guest mounts. */
#pragma once

#include "policy/machine.h"
#include "vm-launcher/store/image/format.h"

/* In the state folder. */
#define IMAGES_FOLDER "images"

/* A named image is pulled if it is not here yet. Progress goes to standard error. */
MUST_USE struct result image_open(const struct image_source *source, int *fd, struct error *err);

/* Asks the registry what the name stands for now, and gets that unless it is here. */
MUST_USE struct result image_pull(const char *name, struct error *err);
/* Keeps a local image under a name. */
MUST_USE struct result image_import(const struct image_source *source, const char *name,
                                    struct error *err);
/* Running sandboxes and kept disks go on with what they have. */
MUST_USE struct result image_remove(const char *name, struct error *err);

/* Sorted. */
MUST_USE struct result image_list(struct arena *arena, const char ***names, struct error *err);
/* Fails if there is no such image here. */
MUST_USE struct result image_open_stored(const char *name, int *fd, struct error *err);

/* For vm-launcher/ alone. */
extern const struct span image_script;
/* The variables that a pull of that image needs, and no others. A failure marks the arena. */
const char **image_pull_environment(const char *name, struct arena *arena);
MUST_USE struct result image_open_local(const struct image_source *source, int *fd,
                                        struct error *err);
/* Makes `path` another name of the image, or a copy where it cannot be that. */
MUST_USE struct result image_share(int image, const char *path, struct error *err);
