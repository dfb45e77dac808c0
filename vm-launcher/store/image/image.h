/* Images, each converted once to the file that a guest mounts. */
#pragma once

#include "policy/machine.h"
#include "vm-launcher/store/image/format.h"

/* In the state folder. */
#define IMAGES_FOLDER "images"

/* Looks in podman's and Docker's stores, unless keyweir has pulled or imported the name. */
image_locator image_locate;
/* Gets a named image if it is not stored yet, or if the engine that image_locate() found has a new
 * one. Progress goes to standard error. */
MUST_USE struct result image_open(const struct image_source *source, int *fd, struct error *err);

/* Asks the registry for the name's current digest, and pulls that image unless it is stored. */
MUST_USE struct result image_pull(const char *name, struct error *err);
/* Stores a local image under a name. */
MUST_USE struct result image_import(const struct image_source *source, const char *name,
                                    struct error *err);
/* The same for an archive that is read from `input`. */
MUST_USE struct result image_import_stream(int input, const char *name, struct error *err);
/* Running sandboxes and kept disks are not affected. */
MUST_USE struct result image_remove(const char *name, struct error *err);

/* The names are sorted. */
MUST_USE struct result image_list(struct arena *arena, const char ***names, struct error *err);
/* Fails if there is no such image here. */
MUST_USE struct result image_open_stored(const char *name, int *fd, struct error *err);

/* For vm-launcher/ alone. */
extern const struct span image_script;
/* The variables that a pull of that image needs, and no others. A failure marks the arena. */
const char **image_pull_environment(const char *name, struct arena *arena);
/* The same for podman and docker. */
const char **image_engine_environment(struct arena *arena);
/* NULL if there is no such image here. */
const char *image_stored_digest(const char *name, struct arena *arena);
/* The copy of an engine's image has ENGINE:ID as its digest. NULL for any other digest, or none. */
const char *image_engine_of(const char *digest);
/* The name without its tag and digest. */
const char *image_repository_of(struct arena *arena, const char *name);
bool image_may_use_plain_http(const char *name);
MUST_USE struct result image_open_local(const struct image_source *source, int *fd,
                                        struct error *err);
/* Makes `path` a hard link to the image, or a copy if a link is not possible. */
MUST_USE struct result image_share(int image, const char *path, struct error *err);
