/* A file or link that is being written, and takes its name only once it is whole. Where the file
 * system allows, a file has no name until then, so that even `kill -9` leaves nothing behind. Else
 * it has a hidden name, which a signal that ends the process removes. One at a time. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct draft {
    int folder; /* borrowed */
    int fd;     /* -1 for a link */
    char name[48];
};

#define DRAFT_IN(folder_fd) ((struct draft){.folder = (folder_fd), .fd = -1})

/* On failure, errno tells the cause. */
bool draft_open_file(struct draft *draft, mode_t mode);
bool draft_make_link(struct draft *draft, const char *target);
/* Replaces `name`, in the same folder. */
bool draft_publish(struct draft *draft, const char *name);
void draft_close(struct draft *draft);
