/* Checks netd's account of a refusal. */
#include "ipc/refusal.h"

#define IS_TERMINATED(array) (strnlen(array, sizeof(array)) < sizeof(array))

bool refusal_is_valid(const struct refusal *refusal)
{
    if (!IS_TERMINATED(refusal->text) || !IS_TERMINATED(refusal->name) ||
        !IS_TERMINATED(refusal->method) || !IS_TERMINATED(refusal->path) ||
        !IS_TERMINATED(refusal->git_ref))
        return false;
    for (const char *c = refusal->text; *c; c++)
        if (*c < ' ' || *c > '~')
            return false;
    return (unsigned)refusal->reason < REASON_COUNT;
}
