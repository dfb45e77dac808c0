#include "vm-launcher/inspect/program/inspector.h"

enum file_verdict judge_file(struct inspector *inspector, const struct inspected_file *file,
                             struct buffer *redacted)
{
    if (file->bytes.len > INSPECTED_SIZE_MAX)
        return file->content == CONTENT_MAYBE_KEY ? FILE_AS_IS : FILE_HIDDEN;

    enum file_verdict verdict = redact_file(file, inspector->secrets, redacted);
    CLEANUP(buffer_free) struct buffer committed = {0};

    if (verdict == FILE_AS_IS || !commit_read_file(&inspector->commits, file->path, &committed))
        return verdict;
    /* The bytes are compared, and not their hash, since SHA-1 can be made to collide. */
    if (!file->is_secret_source && span_equal(buffer_span(&committed), file->bytes))
        return FILE_AS_IS;
    if (verdict == FILE_REDACTED && file->content != CONTENT_GIT_CONFIG) {
        redacted->len = 0;
        return redact_uncommitted(file, buffer_span(&committed), inspector->secrets, redacted);
    }
    return verdict;
}
