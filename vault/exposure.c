/* Searches for real values in a text as it is written, and in its decoded readings. */
#include "vault/exposure.h"

#include "base/percent.h"
#include "policy/binding.h"

/* A second way to read a text. */
enum text_reading {
    READING_PERCENT_DECODED,
    READING_WITHOUT_DOTS,
};

struct exposure_search {
    struct span text;
    unsigned flags;
    match_visitor *visit;
    void *context;
    enum text_reading reading;
    size_t *places; /* from list_places(), which is called at the first match */
    bool failed;
};

/* Maps each offset in the decoded reading to the offset in the text as it is written. NULL without
 * memory. */
static size_t *list_places(const struct exposure_search *search)
{
    size_t *places = calloc(search->text.len + 1, sizeof *places);
    size_t count = 0;

    for (struct span rest = search->text; places && rest.len;) {
        bool is_encoded = search->reading == READING_PERCENT_DECODED && percent_byte(rest) >= 0;
        bool is_dropped = search->reading == READING_WITHOUT_DOTS && rest.data[0] == '.';

        rest = span_after(rest, is_encoded ? 3 : 1);
        if (!is_dropped)
            places[++count] = search->text.len - rest.len;
    }
    return places;
}

static void visit_in_text(const struct match *in_reading, void *context)
{
    struct exposure_search *search = context;
    struct match match = *in_reading;

    if (!search->places && !(search->places = list_places(search))) {
        search->failed = true;
        return;
    }
    match.at = search->places[in_reading->at];
    match.len = search->places[in_reading->at + in_reading->len] - match.at;
    search->visit(&match, search->context);
}

static bool search_as_written(const struct leases *leases, const struct exposure_search *search)
{
    return !leases->first || finder_search(leases->first->finder, search->text, search->flags,
                                           search->visit, search->context);
}

static bool search_reading(const struct leases *leases, struct exposure_search search,
                           enum text_reading reading)
{
    CLEANUP(buffer_free) struct buffer read = {0};

    if (!leases->first ||
        !span_find(search.text, reading == READING_PERCENT_DECODED ? SPAN("%") : SPAN(".")))
        return true;
    search.reading = reading;
    if (reading == READING_PERCENT_DECODED)
        percent_decode(&read, search.text);
    for (struct span rest = search.text; reading == READING_WITHOUT_DOTS && rest.len;)
        buffer_add(&read, span_split(&rest, '.'));

    bool is_done = !read.failed && finder_search(leases->first->finder, buffer_span(&read),
                                                 search.flags, visit_in_text, &search);

    free(search.places);
    return is_done && !search.failed;
}

bool exposure_search_url(const struct leases *leases, struct span text, match_visitor *visit,
                         void *context)
{
    const struct exposure_search search = {
        .text = text, .flags = 0, .visit = visit, .context = context};

    return search_as_written(leases, &search) &&
           search_reading(leases, search, READING_PERCENT_DECODED);
}

/* DNS names are put in lower case, so they are searched in any case. A value that would be stopped
 * matches in any case anyway. */
bool exposure_search_name(const struct leases *leases, struct span text, match_visitor *visit,
                          void *context)
{
    const struct exposure_search search = {
        .text = text, .flags = FIND_IN_ANY_CASE, .visit = visit, .context = context};

    return search_as_written(leases, &search) &&
           search_reading(leases, search, READING_WITHOUT_DOTS);
}

/* An AWS key's ID is a name rather than a key: every presigned URL shows it. */
bool exposure_is_stopped(const struct match *match)
{
    return match->form->facts.is_unguessable && strcmp(match->lease->name, AWS_KEY_ID) != 0;
}

void exposure_note_gravest(const struct match *match, void *gravest)
{
    struct gravest *found = gravest;

    if (!found->lease || (!found->is_stopped && exposure_is_stopped(match)))
        *found = (struct gravest){.lease = match->lease, .is_stopped = exposure_is_stopped(match)};
}

void exposure_describe(struct gravest found, struct audit_event *event)
{
    event->kind = EVENT_FINDING;
    event->finding = FINDING_SECRET_EXPOSED;
    event->severity = SEVERITY_HIGH;
    event->reason = reason_with(
        found.is_stopped ? REASON_SECRET_EXPOSED : REASON_SHORT_SECRET_EXPOSED, found.lease->name);
    event->secrets[0] = found.lease->name;
    event->secret_count = 1;
}

struct record_masking {
    struct span text;
    struct buffer *copy;
};

static void cover(const struct match *match, void *context)
{
    struct record_masking *masking = context;

    if (masking->copy->len == 0)
        buffer_add(masking->copy, masking->text);
    if (!masking->copy->failed)
        memset(masking->copy->data + match->at, '*', match->len);
}

struct span exposure_mask(const struct leases *leases, struct span text, struct buffer *scratch)
{
    struct record_masking masking = {.text = text, .copy = scratch};
    const struct exposure_search search = {.text = text,
                                           .flags = FIND_IN_ANY_CASE | FIND_OPENINGS,
                                           .visit = cover,
                                           .context = &masking};

    scratch->len = 0;
    if (text.len < SECRET_LEN_MIN)
        return text;
    if (!search_as_written(leases, &search) ||
        !search_reading(leases, search, READING_PERCENT_DECODED) ||
        !search_reading(leases, search, READING_WITHOUT_DOTS))
        scratch->failed = true;
    return scratch->failed ? SPAN("") : scratch->len ? buffer_span(scratch) : text;
}
