/* A guest's writable disk. The file system on it is untrusted: the host reads only two flags of its
 * superblock, and leaves the rest to a jailed e2fsck. */
#pragma once

#include "base/error.h"
#include "base/texts.h"
#include "vault/placeholder_store.h"

/* In the state folder. A kept disk is a folder there: the disk, its image, and its label. */
#define DISKS_FOLDER "disks"

struct disk_label {
    const char *file;         /* the Sandboxfile that it belongs to, or NULL */
    const char *image;        /* the image's name in that Sandboxfile */
    const char **setup_marks; /* one for each step of a setup that it has had */
    struct placeholder_store placeholders;
};

struct disk {
    struct arena arena;
    const char *name; /* NULL for a scratch disk */
    struct disk_label label;
    int fd; /* stays locked while any process has it open */
    int image;
    uint64_t size;
};

#define DISK_UNOPENED ((struct disk){.fd = -1, .image = -1})

struct disk_summary {
    struct disk_label label;
    uint64_t size;
    uint64_t used;
    bool is_in_use;
};

/* Opens an unnamed file, and does not set `image`. A `size` of 0 means the default. */
MUST_USE struct result disk_make_scratch(uint64_t size, struct disk *disk, struct error *err);

bool disk_exists(const char *name);
MUST_USE struct result disk_create(const char *name, uint64_t size, int image,
                                   const struct disk_label *label, struct error *err);
/* Fails if a sandbox is using it. */
MUST_USE struct result disk_open(const char *name, struct disk *disk, struct error *err);
/* The guest grows its file system to match. */
MUST_USE struct result disk_grow(struct disk *disk, uint64_t size, struct error *err);
MUST_USE struct result disk_save_label(const struct disk *disk, struct error *err);
/* repair.c: checks a kept disk before a guest gets it. The jail is made in `user_namespace`. */
MUST_USE struct result disk_repair(const struct disk *disk, int user_namespace, struct error *err);
/* Call it after the guest has ended. Fails if the host lost a write that it had accepted. */
MUST_USE struct result disk_check_written(const struct disk *disk, struct error *err);
void disk_close(struct disk *disk);

MUST_USE struct result disk_list(struct arena *arena, const char ***names, struct error *err);
MUST_USE struct result disk_summarise(const char *name, struct arena *arena,
                                      struct disk_summary *summary, struct error *err);
MUST_USE struct result disk_fork(const char *name, const char *new_name, struct error *err);
MUST_USE struct result disk_export(const char *name, const char *file, struct error *err);
MUST_USE struct result disk_import(const char *file, const char *name, struct error *err);
MUST_USE struct result disk_remove(const char *name, struct error *err);
