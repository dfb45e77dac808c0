/* Decodes a copy's stream into steps. On the host, only keyweir-parse runs this. */
#include "parsers/copy_stream.h"

#include <string.h>
#include <sys/stat.h>

/* Each of these returns false, and sets the step's kind, if the stream is at fault. */

static bool take(FILE *stream, void *to, size_t len, size_t room, struct copy_step *step)
{
    if (len <= room && fread(to, 1, len, stream) == len)
        return true;
    step->kind = len > room ? COPY_STEP_MALFORMED : COPY_STEP_CUT_SHORT;
    return false;
}

static bool take_piece(FILE *stream, struct copy_step *step)
{
    uint32_t len;

    if (!take(stream, &len, sizeof len, sizeof len, step))
        return false;
    if (len == COPY_HOLE) {
        if (!take(stream, &step->hole_size, sizeof step->hole_size, sizeof step->hole_size, step))
            return false;
    } else if (take(stream, step->bytes, len, sizeof step->bytes, step)) {
        step->len = len;
    } else {
        return false;
    }
    step->kind = step->len ? COPY_STEP_DATA : step->hole_size ? COPY_STEP_HOLE : COPY_STEP_FILE_END;
    return true;
}

/* The target is one piece, and the empty piece follows. */
static bool take_link_target(FILE *stream, struct copy_step *step)
{
    uint32_t next_len;

    if (!take_piece(stream, step) ||
        !take(stream, &next_len, sizeof next_len, sizeof next_len, step))
        return false;
    step->kind = step->kind == COPY_STEP_DATA && !next_len ? COPY_STEP_ENTRY : COPY_STEP_MALFORMED;
    return step->kind == COPY_STEP_ENTRY;
}

static bool take_entry(FILE *stream, struct copy_step *step)
{
    struct copy_entry entry;

    if (!take(stream, &entry, sizeof entry, sizeof entry, step) ||
        !take(stream, step->name, entry.name_len, NAME_MAX, step))
        return false;
    step->kind = entry.mode ? COPY_STEP_ENTRY : COPY_STEP_FOLDER_END;
    step->mode = entry.mode;
    step->modified = entry.modified;
    return !S_ISLNK(entry.mode) || take_link_target(stream, step);
}

void copy_decode(struct copy_decoder *decoder, struct copy_step *step)
{
    memset(step, 0, COPY_STEP_HEAD_SIZE);
    step->len = 0;
    if (!(decoder->is_in_file ? take_piece : take_entry)(decoder->stream, step)) {
        decoder->is_done = true;
        return;
    }
    if (step->kind == COPY_STEP_ENTRY) {
        decoder->is_in_file = S_ISREG(step->mode);
        decoder->open_folders += S_ISDIR(step->mode);
    } else if (step->kind == COPY_STEP_FILE_END) {
        decoder->is_in_file = false;
    } else if (step->kind == COPY_STEP_FOLDER_END && decoder->open_folders) {
        decoder->open_folders--;
    }
    decoder->is_done = !decoder->is_in_file && !decoder->open_folders;
}
