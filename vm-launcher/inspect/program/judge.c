#include "vm-launcher/inspect/program/inspector.h"

enum file_verdict judge_file(struct inspector *inspector, const struct inspected_file *file,
                             struct buffer *redacted)
{
    if (file->bytes.len > INSPECTED_SIZE_MAX)
        return file->content == CONTENT_MAYBE_KEY ? FILE_AS_IS : FILE_HIDDEN;

    enum file_verdict verdict = redact_file(file, inspector->secrets, redacted);

    if (verdict != FILE_AS_IS && !file->is_secret_source &&
        commit_has_bytes(&inspector->commits, file->path, file->bytes))
        return FILE_AS_IS;
    return verdict;
}
