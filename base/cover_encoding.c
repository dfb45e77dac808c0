/* A cover as a name-value list, on its way from the supervisor to the helper that lays it. */
#include "base/cover.h"

void cover_encode(struct buffer *out, const char *field, const struct cover *cover)
{
    size_t start = nv_begin(out, field);

    nv_add_number(out, "kind", cover->kind);
    nv_add_text(out, "path", cover->path);
    nv_add_number(out, "is_on_link", cover->is_on_link);
    nv_add_text(out, "source", cover->source);
    nv_add_texts(out, "name", cover->names);
    nv_end(out, start);
}

struct cover cover_decode(struct nv_reader *in, struct arena *arena)
{
    enum cover_kind kind = (enum cover_kind)nv_number(in, "kind", COVER_KIND_LAST);

    return (struct cover){.kind = kind,
                          .path = nv_text(in, "path"),
                          .is_on_link = nv_flag(in, "is_on_link"),
                          .source = kind == COVER_REPLACE ? nv_text(in, "source") : NULL,
                          .names = nv_texts(in, "name", arena)};
}
