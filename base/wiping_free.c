/* Secrets pass through the buffers of libraries, such as those for TLS, HTTP/2 and JSON, and most
 * of them free those as they are. So every program that links base/ gets this free() and realloc(),
 * which wipe what they give back. The sanitizers must keep their own. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef KEYWEIR_SANITIZE

enum {
    PIECE_SIZE = 4096
};

/* Writing to a page that was never used would make it take memory; reading it does not. */
static void wipe(char *memory, size_t size)
{
    static const char zeros[PIECE_SIZE];

    for (size_t len; size; memory += len, size -= len) {
        len = PIECE_SIZE - (uintptr_t)memory % PIECE_SIZE;
        len = len < size ? len : size;
        if (len < PIECE_SIZE || memcmp(memory, zeros, len) != 0)
            explicit_bzero(memory, len);
    }
}

void free(void *ptr)
{
    static void (*real_free)(void *);
    static volatile bool is_looking_up;

    if (!ptr)
        return;
    /* dlsym() frees the message of an earlier failure, and so calls us. That block is leaked. */
    if (!real_free && !is_looking_up) {
        is_looking_up = true;
        *(void **)&real_free = dlsym(RTLD_NEXT, "free");
    }
    wipe(ptr, malloc_usable_size(ptr));
    if (real_free)
        real_free(ptr);
}

/* The allocator's realloc() would move a block and leave the old bytes behind. */
void *realloc(void *ptr, size_t size)
{
    size_t old_size = malloc_usable_size(ptr);

    if (ptr && size == 0) {
        free(ptr);
        return NULL;
    }
    if (ptr && size <= old_size && size >= old_size / 2)
        return ptr;

    /* With room to spare, so that a block that grows in small steps is not copied at each step. */
    size_t roomy = old_size + old_size / 4;
    void *moved = malloc(size > old_size && size < roomy ? roomy : size);

    if (moved && ptr) {
        memcpy(moved, ptr, size < old_size ? size : old_size);
        free(ptr);
    }
    return moved;
}

#endif
