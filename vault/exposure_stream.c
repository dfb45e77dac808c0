/* Searches a stream for real values, which may lie across two of its chunks. */
#include "vault/exposure.h"

bool exposure_search_stream(const struct leases *leases, struct buffer *history, struct span bytes,
                            match_visitor *visit, void *context)
{
    if (!leases->first)
        return true;

    struct finder *finder = leases->first->finder;

    if (!finder_search(finder, bytes, 0, visit, context))
        return false;

    size_t kept = finder_longest(finder) - 1;
    bool has_seam = history->len;

    buffer_add(history, span_first(bytes, kept));
    if (has_seam && !finder_search(finder, buffer_span(history), 0, visit, context))
        return false;
    if (bytes.len > kept) {
        history->len = 0;
        buffer_add(history, span_after(bytes, bytes.len - kept));
    } else if (history->len > kept) {
        buffer_drop_front(history, history->len - kept);
    }
    return !history->failed;
}
