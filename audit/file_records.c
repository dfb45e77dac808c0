#include "audit/file_records.h"

#include "audit/record.h"
#include "base/cleanup.h"
#include "base/text.h"

void record_file_action(struct buffer *out, const struct file_action *action)
{
    CLEANUP(buffer_free) struct buffer hash = {0};

    record_text(out, "action", action->action);
    record_text(out, "path", action->path);
    record_text(out, "old_path", action->old_path);
    record_text(out, "host_path", action->host_path);
    if (action->has_size)
        record_number(out, "size", action->size);
    if (action->hash) {
        text_as_hex(&hash, sha256_span(action->hash));
        record_text(out, "sha256", buffer_text(&hash));
    }
    if (action->files)
        record_number(out, "files", action->files);
    if (action->is_shadowed)
        buffer_add(out, SPAN(",\"shadowed\":true"));
    if (action->is_run_by_tools)
        buffer_add(out, SPAN(",\"run_by_tools\":true"));
    out->failed |= hash.failed;
}
