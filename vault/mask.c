#include "vault/mask.h"

/* The search runs on the bytes as they came and writes to a copy, so that values which overlap
 * are all found. */
struct search {
    struct span text;
    struct buffer *copy; /* empty until something is found */
    size_t held_from;    /* where the longest tail that could begin a value starts */
    size_t covered_to;   /* the end of the last value that starts before `held_from` */
};

static void cover(struct search *search, size_t start, size_t len)
{
    if (search->copy->len == 0)
        buffer_add(search->copy, search->text);
    if (!search->copy->failed)
        memset(search->copy->data + start, '*', len);
    if (start < search->held_from && start + len > search->covered_to)
        search->covered_to = start + len;
}

static void find_tail(struct span form, void *context)
{
    struct search *search = context;
    struct span text = search->text;
    size_t at = text.len >= form.len ? text.len - form.len + 1 : 0;

    while (at < search->held_from) {
        const char *start = memchr(text.data + at, form.data[0], search->held_from - at);

        if (!start)
            return;
        at = (size_t)(start - text.data);
        if (span_starts_with(form, span_after(text, at)))
            search->held_from = at;
        at++;
    }
}

static void find_values(struct span form, void *context)
{
    struct search *search = context;
    const char *found;

    for (size_t at = 0; (found = span_find(span_after(search->text, at), form)); at++) {
        at = (size_t)(found - search->text.data);
        cover(search, at, form.len);
    }
}

static void search_with(const struct mask *mask, void (*find)(struct span form, void *context),
                        struct search *search)
{
    for (size_t i = 0; i < mask->count; i++)
        if (find == find_tail || search->text.len >= mask->leases[i]->shortest_form)
            lease_each_form(mask->leases[i], find, search);
}

static struct span masked(const struct search *search)
{
    return search->copy->len || search->copy->failed ? buffer_span(search->copy) : search->text;
}

/* If `source` is not NULL, it begins with `bytes`, which are taken out. */
static void pass(struct mask *mask, struct span bytes, bool ended, struct queue *source,
                 struct queue *out)
{
    CLEANUP(buffer_free) struct buffer copy = {0};
    CLEANUP(buffer_free) struct buffer joined = mask->held;
    struct search search = {bytes, &copy};

    mask->held = (struct buffer){0};
    if (joined.len) {
        buffer_add(&joined, bytes);
        search.text = buffer_span(&joined);
    }
    search.held_from = search.text.len;
    if (!ended)
        search_with(mask, find_tail, &search);
    if (mask->covered && !joined.failed) {
        cover(&search, 0, mask->covered);
        search.covered_to = mask->covered;
    }
    search_with(mask, find_values, &search);
    buffer_add(&mask->held, span_after(search.text, search.held_from));
    mask->covered = search.covered_to > search.held_from ? search.covered_to - search.held_from : 0;
    out->failed |= copy.failed || joined.failed || mask->held.failed;

    size_t moved = source && masked(&search).data == bytes.data ? search.held_from : 0;

    if (moved)
        queue_move_some(source, out, moved);
    else
        queue_add(out, span_first(masked(&search), search.held_from));
    if (source)
        queue_drop(source, bytes.len - moved);
}

void mask_feed(struct mask *mask, struct span bytes, struct queue *out)
{
    if (bytes.len)
        pass(mask, bytes, false, NULL, out);
}

void mask_feed_front(struct mask *mask, struct queue *in, struct queue *out)
{
    if (in->len)
        pass(mask, queue_front(in), false, in, out);
}

void mask_finish(struct mask *mask, struct queue *out)
{
    if (mask->held.len)
        pass(mask, SPAN(""), true, NULL, out);
}

struct span mask_whole(const struct mask *mask, struct span text, struct buffer *scratch)
{
    struct search search = {text, scratch, text.len};

    scratch->len = 0;
    search_with(mask, find_values, &search);
    return scratch->failed ? SPAN("") : masked(&search);
}

void mask_free(struct mask *mask)
{
    buffer_free(&mask->held);
    mask->covered = 0;
}
