/* Checks a notice about a microVM. */
#include "ipc/guest_notice.h"

bool guest_notice_is_valid(const struct guest_notice *notice)
{
    size_t len = strnlen(notice->text, sizeof notice->text);

    for (size_t i = 0; i < len; i++)
        if (notice->text[i] < ' ' || notice->text[i] > '~')
            return false;
    return len < sizeof notice->text && notice->kind >= GUEST_UP &&
           notice->kind < GUEST_NOTICE_KIND_LIMIT &&
           (notice->kind != GUEST_LIMIT_HIT || notice->number < LIMIT_COUNT);
}
