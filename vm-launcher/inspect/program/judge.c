#include "base/sha256.h"
#include "vm-launcher/inspect/program/inspector.h"

enum {
    /* A sandbox that can commit could test guesses at a value, since a right one stays readable. */
    COMPARISONS_MAX = 16
};

/* NULL without memory. */
static unsigned *comparisons_of(struct inspector *inspector, struct span bytes)
{
    struct sha256 hash = sha256_of(bytes);
    unsigned *count = table_get(&inspector->comparisons, sha256_span(&hash));

    if (!count && (count = arena_alloc(&inspector->arena, sizeof *count)) &&
        result_failed(table_put(&inspector->comparisons, sha256_span(&hash), count)))
        return NULL;
    return count;
}

enum file_verdict judge_file(struct inspector *inspector, const struct inspected_file *file,
                             struct buffer *redacted)
{
    if (file->bytes.len > INSPECTED_SIZE_MAX)
        return file->content == CONTENT_MAYBE_KEY ? FILE_AS_IS : FILE_HIDDEN;

    enum file_verdict verdict = redact_file(file, inspector->secrets, redacted);
    CLEANUP(buffer_free) struct buffer committed = {0};
    unsigned *comparisons = verdict == FILE_AS_IS ? NULL : comparisons_of(inspector, file->bytes);

    if (!comparisons || *comparisons >= COMPARISONS_MAX ||
        !commit_read_file(&inspector->commits, file->path, &committed))
        return verdict;
    /* The bytes are compared, and not their hash, since SHA-1 can be made to collide. */
    if (!file->is_secret_source && span_equal(buffer_span(&committed), file->bytes))
        return FILE_AS_IS;
    ++*comparisons;
    if (verdict == FILE_REDACTED && file->content != CONTENT_GIT_CONFIG) {
        redacted->len = 0;
        return redact_uncommitted(file, buffer_span(&committed), inspector->secrets, redacted);
    }
    return verdict;
}
