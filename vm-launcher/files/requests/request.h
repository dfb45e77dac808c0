/* One request, and the handlers. For this folder alone. */
#pragma once

#include <linux/fuse.h>

#include "vm-launcher/files/requests/server.h"
#include "vm-launcher/files/tree/place.h"
#include "vm-launcher/files/tree/watches.h"

struct request {
    struct file_server *server;
    struct file_tree *tree;
    struct file_node *node; /* which outlasts the request */
    /* Copies of the fixed arguments, and of the names that follow them. */
    union {
        struct fuse_init_in init;
        struct fuse_forget_in forget;
        struct fuse_getattr_in getattr;
        struct fuse_setattr_in setattr;
        struct fuse_mknod_in mknod;
        struct fuse_mkdir_in mkdir;
        struct fuse_rename2_in rename;
        struct fuse_link_in link;
        struct fuse_open_in open;
        struct fuse_create_in create;
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_release_in release;
        struct fuse_fsync_in fsync;
        struct fuse_lk_in lock;
        struct fuse_ioctl_in ioctl;
        struct fuse_fallocate_in fallocate;
        struct fuse_lseek_in lseek;
    } in;
    const char *names[2];
    struct vectors data; /* what follows those */

    struct vectors out; /* the room that is left for the reply */
    size_t out_len;
    enum reply_time reply_time;
    struct own_change own;
};

typedef int request_handler(struct request *request);

/* server.c. -EINVAL if the guest has left too little room. */
int reply_add(struct request *request, const void *bytes, size_t len);
#define REPLY(request, value) reply_add(request, &(value), sizeof(value))

/* attributes.c */
request_handler handle_getattr, handle_setattr, handle_statfs;
/* Counts a lookup of what the guest sees at a place in `folder`, and describes it. */
int describe_entry(struct file_tree *tree, struct file_node *folder, const struct place *place,
                   struct fuse_entry_out *entry);
/* Says how long the guest may remember what it has found in `folder`, or has not found. */
void set_entry_lifetime(const struct file_node *folder, struct fuse_entry_out *entry);

/* names.c */
request_handler handle_lookup, handle_forget, handle_readlink, handle_mknod, handle_mkdir,
    handle_symlink, handle_create, handle_link, handle_unlink, handle_rmdir, handle_rename;

/* listing.c */
request_handler handle_readdir, handle_readdirplus;
void listings_free(struct file_server *server);

/* handles.c */
/* For a file that is opened with these flags, and has just been made or emptied. */
uint32_t open_flags_for_empty_file(uint32_t flags);
request_handler handle_open, handle_release, handle_getlk, handle_setlk;

/* data.c */
request_handler handle_read, handle_write, handle_fallocate, handle_lseek, handle_fsync,
    handle_fsyncdir, handle_syncfs;
/* The file must be ready for a write. */
struct open_file;
int file_resize(struct file_tree *tree, struct open_file *file, uint64_t size);

/* session.c */
request_handler handle_init, handle_destroy, handle_ioctl;
