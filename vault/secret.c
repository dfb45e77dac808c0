/* Each secret has locked pages of its own. */
#include "vault/secret.h"

#include <sys/mman.h>
#include <sys/syscall.h>

struct secret {
    size_t len;
    char bytes[];
};

struct secret *secret_new(struct span bytes)
{
    size_t size = sizeof(struct secret) + bytes.len;
    struct secret *secret =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (secret == MAP_FAILED)
        return NULL;
    /* Not mlock(), which the sanitizers turn into nothing. */
    if (syscall(SYS_mlock, secret, size) < 0 || madvise(secret, size, MADV_DONTDUMP) < 0 ||
        madvise(secret, size, MADV_WIPEONFORK) < 0) {
        munmap(secret, size);
        return NULL;
    }
    secret->len = bytes.len;
    if (bytes.len)
        memcpy(secret->bytes, bytes.data, bytes.len);
    return secret;
}

struct span secret_bytes(const struct secret *secret)
{
    return span_bytes(secret->bytes, secret->len);
}

void secret_free(struct secret *secret)
{
    if (!secret)
        return;

    size_t size = sizeof *secret + secret->len;

    explicit_bzero(secret, size);
    munmap(secret, size);
}
