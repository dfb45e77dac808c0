/* A token bucket decides which events are written singly. The others are counted by their
 * fields. */
#include "audit/floods.h"

#include "audit/record.h"
#include "base/clock.h"

enum {
    BURST = 2000,
    PER_SECOND = 100,
    RECORD_COST = 1000, /* so that each millisecond refills PER_SECOND */
    SINGLE_BYTES_MAX = 32 << 20,
    TALLIES_MAX = 64,
    RECORD_OVERHEAD = 256,
    FIRST_DELAY_MS = 900,
    DOUBLING_BYTES = 1 << 20,
    DOUBLINGS_MAX = 12, /* to about an hour */
    TALLY_TEXT_MAX = 1024,
};

struct tally {
    enum event_kind kind;
    uint64_t count;
    struct buffer fields;
};

static void tally_free(void *value)
{
    buffer_free(&((struct tally *)value)->fields);
    free(value);
}

static struct tally *tally_for(struct flood *flood, const struct audit_event *pattern, size_t max)
{
    CLEANUP(buffer_free) struct buffer key = {0};

    buffer_add_number(&key, pattern->kind, 1);
    record_event_fields(&key, pattern);

    struct tally *tally = table_get(&flood->tallies, buffer_span(&key));

    if (tally || key.failed || key.len > TALLY_TEXT_MAX || flood->tallies.count >= max ||
        !(tally = calloc(1, sizeof *tally)))
        return tally;
    tally->kind = pattern->kind;
    buffer_add(&tally->fields, span_after(buffer_span(&key), 1));
    flood->tally_bytes += key.len + RECORD_OVERHEAD;
    if (result_failed(table_put(&flood->tallies, buffer_span(&key), tally)))
        tally_free(MOVE(tally));
    return tally;
}

static bool take_allowance(struct flood *flood)
{
    uint64_t now = clock_ms();
    uint64_t refill = (now - flood->refilled_ms) * PER_SECOND;

    flood->refilled_ms = now;
    flood->spent -= refill < flood->spent ? refill : flood->spent;
    if (flood->spent + RECORD_COST > (uint64_t)BURST * RECORD_COST ||
        flood->bytes >= SINGLE_BYTES_MAX)
        return false;
    flood->spent += RECORD_COST;
    return true;
}

bool flood_absorbs(struct flood *flood, const struct audit_event *event)
{
    if (take_allowance(flood))
        return false;

    struct audit_event pattern = *event;

    pattern.conn = pattern.ms = pattern.sent = pattern.received = 0;

    struct tally *tally = tally_for(flood, &pattern, TALLIES_MAX);

    pattern = (struct audit_event){.kind = event->kind,
                                   .has_verdict = event->has_verdict,
                                   .finding = event->finding ? FINDING_FLOOD : FINDING_NONE,
                                   .severity = event->finding ? SEVERITY_HIGH : SEVERITY_NONE,
                                   .reason = reason_of(REASON_FLOOD)};
    if (!tally && !(tally = tally_for(flood, &pattern, SIZE_MAX)))
        return false;
    tally->count++;
    return true;
}

uint64_t flood_patience_ms(const struct flood *flood)
{
    uint64_t doublings = flood->tally_bytes / DOUBLING_BYTES;

    return (uint64_t)FIRST_DELAY_MS << (doublings < DOUBLINGS_MAX ? doublings : DOUBLINGS_MAX);
}

struct tally_writer {
    void (*write)(enum event_kind kind, struct span fields, uint64_t count, void *context);
    void *context;
};

static void write_tally(void *value, void *context)
{
    const struct tally *tally = value;
    const struct tally_writer *drain = context;

    drain->write(tally->kind, buffer_span(&tally->fields), tally->count, drain->context);
}

void flood_drain(struct flood *flood,
                 void (*write)(enum event_kind kind, struct span fields, uint64_t count,
                               void *context),
                 void *context)
{
    table_each(&flood->tallies, write_tally,
               &(struct tally_writer){.write = write, .context = context});
    flood_free(flood);
}

void flood_free(struct flood *flood)
{
    table_clear(&flood->tallies, tally_free);
}
