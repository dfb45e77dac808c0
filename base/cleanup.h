/* Scope cleanup: a resource is released wherever its function returns. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(pointer_free)
#define AUTO_CLOSE CLEANUP(fd_close)

/* Defines `RELEASE_at`, and so lets OWNED(RELEASE) mark a pointer that RELEASE frees. */
#define DEFINE_OWNED(type, release)            \
    static inline void release##_at(type **at) \
    {                                          \
        if (*at)                               \
            release(*at);                      \
    }
#define OWNED(release) CLEANUP(release##_at)

/* Hands a pointer over, so that its cleanup does nothing. */
#define MOVE(pointer)                          \
    __extension__({                            \
        __typeof__(pointer) moved = (pointer); \
        (pointer) = NULL;                      \
        moved;                                 \
    })

static inline void pointer_free(void *at)
{
    free(*(void **)at);
}

static inline void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline int fd_move(int *fd)
{
    int moved = *fd;

    *fd = -1;
    return moved;
}
