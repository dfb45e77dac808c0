/* Any text as a JSON string, for showing. */
#include "base/json_text.h"

#include "base/text.h"

json_t *json_text(const char *text)
{
    CLEANUP(buffer_free) struct buffer ascii = {0};
    json_t *string = text ? json_string(text) : NULL;

    if (string || !text)
        return string;
    text_as_ascii(&ascii, span_of(text));
    return json_string(buffer_text(&ascii));
}
