/* Masks a stream piece by piece, and decides how many of each piece's last bytes must wait. */
#include "vault/mask.h"

enum stream_state {
    STREAM_FLOWING,
    STREAM_PAUSED,
    STREAM_ENDED,
};

/* The search runs on the bytes as they came and writes to a copy, so that values which overlap
 * are all found. */
struct mask_search {
    const struct mask *mask;
    struct span text;
    struct buffer *copy; /* empty until something is found */
    size_t held_from;    /* the first place where a value could start that is not whole yet */
    size_t covered_to;   /* the end of the last value that starts before `held_from` */
};

static void cover(struct mask_search *search, size_t start, size_t len)
{
    if (search->copy->len == 0)
        buffer_add(search->copy, search->text);
    if (search->copy->len && !search->copy->failed)
        memset(search->copy->data + start, '*', len);
    if (start < search->held_from && start + len > search->covered_to)
        search->covered_to = start + len;
}

static bool is_covered(const struct mask *mask, const struct form *form)
{
    return mask->covers_encodings || !form->facts.is_encoded;
}

static void cover_match(const struct match *match, void *context)
{
    struct mask_search *search = context;

    if (!is_covered(search->mask, match->form) ||
        (match->len < match->form->text.len && match->at + match->len < search->text.len))
        return;
    for (size_t i = 0; i < search->mask->count; i++)
        if (search->mask->leases[i] == match->lease)
            cover(search, match->at, match->len);
}

static void cover_values(struct mask_search *search, unsigned flags)
{
    if (search->mask->count &&
        !finder_search(search->mask->leases[0]->finder, search->text, flags, cover_match, search))
        search->copy->failed = true;
}

static void each_form(const struct mask *mask, form_visitor *visit, void *context)
{
    for (size_t i = 0; i < mask->count; i++)
        lease_each_form(mask->leases[i], visit, context);
}

/* The largest reach and alphabet of the mask's leases. */
static struct form_facts widest_facts(const struct mask *mask)
{
    struct form_facts widest = {0};

    for (size_t i = 0; i < mask->count; i++) {
        const struct lease *lease = mask->leases[i];

        widest.reach = lease->reach > widest.reach ? lease->reach : widest.reach;
        widest.alphabet = lease->alphabet > widest.alphabet ? lease->alphabet : widest.alphabet;
    }
    return widest;
}

size_t mask_reach(const struct mask *mask)
{
    return widest_facts(mask).reach;
}

/* The run of bytes at the end of a text that all belong to the values' alphabet. */
struct mask_tail {
    const struct mask *mask;
    struct span text;
    size_t held_from;
};

/* Only these bytes decide what is held back, so that holding back reveals no byte of a secret. */
static struct span public_prefix(const struct form *form)
{
    return span_first(form->text, form->facts.public_len);
}

static void find_start(const struct lease *lease, const struct form *form, void *context)
{
    struct mask_tail *tail = context;
    struct span prefix = public_prefix(form);
    size_t at = tail->text.len >= form->facts.reach ? tail->text.len - form->facts.reach + 1 : 0;

    (void)lease;
    for (; at < tail->held_from && is_covered(tail->mask, form); at++) {
        struct span rest = span_first(span_after(tail->text, at), prefix.len);

        if (span_equal_nocase(rest, span_first(prefix, rest.len)))
            tail->held_from = at;
    }
}

static size_t len_to_hold(const struct mask *mask, struct span text)
{
    struct form_facts widest = widest_facts(mask);
    size_t len = 0;

    while (len < text.len && len < widest.reach &&
           alphabet_has(widest.alphabet, text.data[text.len - 1 - len]))
        len++;

    struct mask_tail tail = {
        .mask = mask, .text = span_after(text, text.len - len), .held_from = len};

    if (len)
        each_form(mask, find_start, &tail);
    return len - tail.held_from;
}

static struct span masked(const struct mask_search *search)
{
    return search->copy->len || search->copy->failed ? buffer_span(search->copy) : search->text;
}

/* Masks the next piece of the stream, and adds to `out` what need not wait. If `source` is not
 * NULL, it begins with `bytes`, which are taken out of it. `out` may be NULL. False without memory.
 */
static bool mask_piece(struct mask *mask, struct span bytes, enum stream_state state,
                       struct queue *source, struct queue *out)
{
    CLEANUP(buffer_free) struct buffer copy = {0};
    CLEANUP(buffer_free) struct buffer joined = mask->held;
    struct mask_search search = {.mask = mask, .text = bytes, .copy = &copy};
    size_t start = mask->shown;

    mask->held = (struct buffer){0};
    if (joined.len) {
        buffer_add(&joined, bytes);
        search.text = buffer_span(&joined);
    }
    search.held_from =
        search.text.len - (state == STREAM_ENDED ? 0 : len_to_hold(mask, search.text));
    if (mask->covered && !joined.failed) {
        cover(&search, 0, mask->covered);
        search.covered_to = mask->covered;
    }
    cover_values(&search, state == STREAM_PAUSED ? FIND_OPENINGS : 0);
    buffer_add(&mask->held, span_after(search.text, search.held_from));
    mask->covered = search.covered_to > search.held_from ? search.covered_to - search.held_from : 0;
    mask->has_found |= copy.len != 0;

    size_t end = state == STREAM_PAUSED ? search.text.len : search.held_from;
    size_t moved = source && masked(&search).data == bytes.data ? end : 0;

    mask->shown = (end > start ? end : start) - search.held_from;
    if (moved)
        queue_move_some(source, out, moved);
    else if (out)
        queue_add(out, span_after(span_first(masked(&search), end), start));
    if (source)
        queue_drop(source, bytes.len - moved);
    return !copy.failed && !joined.failed && !mask->held.failed;
}

void mask_feed(struct mask *mask, struct span bytes, struct queue *out)
{
    if (bytes.len && !mask_piece(mask, bytes, STREAM_FLOWING, NULL, out))
        out->failed = true;
}

void mask_feed_front(struct mask *mask, struct queue *in, struct queue *out)
{
    if (in->len && !mask_piece(mask, queue_front(in), STREAM_FLOWING, in, out))
        out->failed = true;
}

bool mask_scan(struct mask *mask, struct span bytes)
{
    return bytes.len == 0 || mask_piece(mask, bytes, STREAM_FLOWING, NULL, NULL);
}

bool mask_holds_little(const struct mask *mask)
{
    bool is_little = mask_is_holding(mask) && mask->held.len < SECRET_LEN_MIN;

    for (size_t i = 0; is_little && i < mask->count; i++)
        for (size_t age = 0; lease_value_at(mask->leases[i], age).len; age++)
            is_little &= mask->held.len <= lease_value_at(mask->leases[i], age).len / 4;
    return is_little;
}

void mask_take_over(struct mask *mask, struct mask *scanned)
{
    mask_free(mask);
    mask->held = scanned->held;
    mask->shown = mask->held.len;
    scanned->held = (struct buffer){0};
}

void mask_pause(struct mask *mask, struct queue *out)
{
    if (mask_is_holding(mask) && !mask_piece(mask, SPAN(""), STREAM_PAUSED, NULL, out))
        out->failed = true;
}

void mask_finish(struct mask *mask, struct queue *out)
{
    if (mask->held.len && !mask_piece(mask, SPAN(""), STREAM_ENDED, NULL, out))
        out->failed = true;
}

struct span mask_whole(const struct mask *mask, struct span text, struct buffer *scratch)
{
    struct mask_search search = {
        .mask = mask, .text = text, .copy = scratch, .held_from = text.len};

    scratch->len = 0;
    cover_values(&search, 0);
    return scratch->failed ? SPAN("") : masked(&search);
}

void mask_free(struct mask *mask)
{
    buffer_free(&mask->held);
    mask->covered = mask->shown = 0;
}
