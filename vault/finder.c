/* The text is sampled: a few bytes, a "gram", are hashed at every stride, and looked up among the
 * grams at the forms' ends. A form has a gram for each position within a stride, so exactly one
 * sample meets it.
 *
 * A sandbox can time a search. So the hash has a secret key, and a gram is made of a value's random
 * end, not of its known start: nothing takes longer until a whole gram has been guessed. */
#include "vault/finder.h"

#include "vault/lease.h"

enum {
    WORD_SIZE = sizeof(uint64_t),
    LONG_GRAM_SIZE = 2 * WORD_SIZE,
    LONG_STRIDE = 8,
    LONG_FORM_MIN = LONG_GRAM_SIZE + LONG_STRIDE - 1,
    FILTER_BITS_MIN = 15,
    FILTER_BITS_FOR_EACH = 6, /* so that one sample in 64 gets past the filter, at most */
};

/* With this bit set in each byte, letters hash alike in either case. */
#define CASE_BITS 0x2020202020202020

enum index_kind {
    INDEX_LONG,
    INDEX_SHORT, /* the last word of each form that is too short for more; sampled at every byte */
    INDEX_OPENINGS, /* the last word of each form's opening; also sampled at every byte */
    INDEX_KINDS,
};

struct known_form {
    const struct lease *lease;
    struct form form;
};

struct gram {
    uint64_t hash;
    const struct known_form *known; /* NULL in an empty slot */
    size_t offset;                  /* in the form */
};

struct gram_index {
    size_t count;
    unsigned slot_bits;
    struct gram *slots;
    unsigned filter_bits;
    uint64_t *filter; /* a bit for each gram's hash: small enough for the processor's cache */
};

struct finder {
    const struct lease *first;
    uint64_t revision;
    bool is_built;
    uint64_t keys[2];
    struct buffer forms; /* each a struct known_form */
    size_t longest;
    struct gram_index indexes[INDEX_KINDS];
};

struct finder_search {
    const struct finder *finder;
    struct span text;
    unsigned flags;
    match_visitor *visit;
    void *context;
};

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof word);
    return word | CASE_BITS;
}

static inline uint64_t hash_gram(const uint64_t keys[2], enum index_kind kind, const char *bytes)
{
    return word_at(bytes) * keys[0] +
           (kind == INDEX_LONG ? word_at(bytes + WORD_SIZE) * keys[1] : 0);
}

static size_t next_slot(const struct gram_index *index, size_t slot)
{
    return (slot + 1) & (((size_t)1 << index->slot_bits) - 1);
}

/* This is called twice for each gram: to count it, and, once the index has slots, to add it. */
static void add_gram(struct finder *finder, enum index_kind kind, const struct known_form *known,
                     size_t offset)
{
    struct gram_index *index = &finder->indexes[kind];

    if (!index->slots) {
        index->count++;
        return;
    }

    uint64_t hash = hash_gram(finder->keys, kind, known->form.text.data + offset);
    size_t bit = hash >> (64 - index->filter_bits);
    size_t slot = hash >> (64 - index->slot_bits);

    while (index->slots[slot].known)
        slot = next_slot(index, slot);
    index->slots[slot] = (struct gram){.hash = hash, .known = known, .offset = offset};
    index->filter[bit / 64] |= 1ULL << bit % 64;
}

static void add_grams(struct finder *finder)
{
    const struct known_form *all = (const struct known_form *)(void *)finder->forms.data;

    for (size_t i = 0; i < finder->forms.len / sizeof *all; i++) {
        const struct form *form = &all[i].form;
        size_t len = form->text.len;

        if (len >= LONG_FORM_MIN && len >= form->facts.public_len + UNGUESSABLE_VALUE_LEN) {
            for (size_t shift = 0; shift < LONG_STRIDE; shift++)
                add_gram(finder, INDEX_LONG, &all[i], len - LONG_GRAM_SIZE - shift);
        } else if (len >= WORD_SIZE) {
            add_gram(finder, INDEX_SHORT, &all[i], len - WORD_SIZE);
        }
        if (form->facts.is_unguessable && form->facts.opening_len < len)
            add_gram(finder, INDEX_OPENINGS, &all[i], form->facts.opening_len - WORD_SIZE);
    }
}

static void add_form(const struct lease *lease, const struct form *form, void *context)
{
    struct finder *finder = context;

    buffer_add(&finder->forms, span_bytes(&(struct known_form){.lease = lease, .form = *form},
                                          sizeof(struct known_form)));
    finder->longest = form->text.len > finder->longest ? form->text.len : finder->longest;
}

static bool make_room(struct gram_index *index)
{
    for (index->slot_bits = 1; (size_t)1 << index->slot_bits < 2 * index->count;)
        index->slot_bits++;
    index->filter_bits = index->slot_bits + FILTER_BITS_FOR_EACH;
    if (index->filter_bits < FILTER_BITS_MIN)
        index->filter_bits = FILTER_BITS_MIN;
    index->slots = calloc((size_t)1 << index->slot_bits, sizeof *index->slots);
    index->filter = calloc(((size_t)1 << index->filter_bits) / 64, sizeof *index->filter);
    return index->slots && index->filter;
}

static void clear(struct finder *finder)
{
    for (struct gram_index *index = finder->indexes; index < finder->indexes + INDEX_KINDS;
         index++) {
        if (index->slots)
            explicit_bzero(index->slots, sizeof *index->slots << index->slot_bits);
        free(index->slots);
        free(index->filter);
    }
    buffer_free(&finder->forms);
    *finder = (struct finder){.first = finder->first, .revision = finder->revision};
}

static bool build(struct finder *finder)
{
    clear(finder);
    for (const struct lease *lease = finder->first; lease; lease = lease->next)
        lease_each_form(lease, add_form, finder);
    if (finder->forms.failed)
        return false;
    arc4random_buf(finder->keys, sizeof finder->keys);
    finder->keys[0] |= 1;
    finder->keys[1] |= 1;
    add_grams(finder);
    for (enum index_kind kind = 0; kind < INDEX_KINDS; kind++)
        if (!make_room(&finder->indexes[kind]))
            return false;
    add_grams(finder);
    return finder->is_built = true;
}

/* The length of the common start. This takes the same time wherever the two differ. */
static size_t common_len(struct span form, struct span text, bool ignores_case)
{
    size_t len = 0;
    bool is_same = true;

    for (size_t i = 0; i < form.len && i < text.len; i++) {
        is_same &= ignores_case ? ascii_lower(form.data[i]) == ascii_lower(text.data[i])
                                : form.data[i] == text.data[i];
        len += is_same;
    }
    return len;
}

static void check_sample(const struct finder_search *search, enum index_kind kind, uint64_t hash,
                         size_t at)
{
    const struct gram_index *index = &search->finder->indexes[kind];

    for (size_t slot = hash >> (64 - index->slot_bits); index->slots[slot].known;
         slot = next_slot(index, slot)) {
        const struct gram *gram = &index->slots[slot];
        const struct form *form = &gram->known->form;

        if (gram->hash != hash || gram->offset > at)
            continue;

        struct match match = {.lease = gram->known->lease, .form = form, .at = at - gram->offset};

        match.len = common_len(form->text, span_after(search->text, match.at),
                               form->facts.ignores_case || search->flags & FIND_IN_ANY_CASE);
        if (match.len >= (kind == INDEX_OPENINGS ? form->facts.opening_len : form->text.len))
            search->visit(&match, search->context);
    }
}

/* Inlined, so that each kind gets a loop of its own with nothing to decide. */
__attribute__((always_inline)) static inline void sample(const struct finder_search *search,
                                                         enum index_kind kind)
{
    const struct gram_index *index = &search->finder->indexes[kind];
    const uint64_t keys[2] = {search->finder->keys[0], search->finder->keys[1]};
    const uint64_t *filter = index->filter;
    const unsigned shift = 64 - index->filter_bits;
    const size_t gram_size = kind == INDEX_LONG ? LONG_GRAM_SIZE : WORD_SIZE;
    const struct span text = index->count ? search->text : SPAN("");

    for (size_t at = 0; at + gram_size <= text.len; at += kind == INDEX_LONG ? LONG_STRIDE : 1) {
        uint64_t hash = hash_gram(keys, kind, text.data + at);
        size_t bit = hash >> shift;

        if (filter[bit / 64] >> bit % 64 & 1)
            check_sample(search, kind, hash, at);
    }
}

bool finder_search(struct finder *finder, struct span text, unsigned flags, match_visitor *visit,
                   void *context)
{
    const struct finder_search search = {
        .finder = finder, .text = text, .flags = flags, .visit = visit, .context = context};

    if (!finder->is_built && !build(finder))
        return false;
    sample(&search, INDEX_LONG);
    sample(&search, INDEX_SHORT);
    if (flags & FIND_OPENINGS)
        sample(&search, INDEX_OPENINGS);
    return true;
}

size_t finder_longest(const struct finder *finder)
{
    return finder->longest;
}

uint64_t finder_revision(const struct finder *finder)
{
    return finder->revision;
}

struct finder *finder_new(const struct lease *first)
{
    struct finder *finder = calloc(1, sizeof *finder);

    if (finder)
        finder->first = first;
    return finder;
}

void finder_outdate(struct finder *finder)
{
    finder->revision++;
    finder->is_built = false;
}

void finder_free(struct finder *finder)
{
    if (finder)
        clear(finder);
    free(finder);
}
