/* A draft is a file or link that is being written, and gets its name only once it is complete.
 * Where the file system allows, a file has no name until then, so even `kill -9` leaves nothing
 * behind. Otherwise it has a hidden name, which is removed if a signal ends the process. A process
 * may have only one draft at a time. */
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
