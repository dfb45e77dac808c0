#include "control/message.h"

#include <errno.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/text.h"

enum {
    READ_SIZE = 4096
};

static int add_bytes(const char *bytes, size_t len, void *buffer)
{
    buffer_add(buffer, span_bytes(bytes, len));
    return 0;
}

struct result control_send(int fd, json_t *message, const struct descriptors *with)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    json_auto_t *owned = message;
    bool is_dumped = json_dump_callback(owned, add_bytes, &bytes, 0) == 0;

    buffer_add(&bytes, SPAN("\n"));
    errno = E2BIG;
    return result_from(is_dumped && !bytes.failed && bytes.len <= CONTROL_MESSAGE_MAX &&
                       send_with(fd, buffer_span(&bytes), with ? with : &(struct descriptors){0}) ==
                           (ssize_t)bytes.len);
}

bool control_take_line(struct buffer *bytes, json_t **message)
{
    const char *end = span_find(buffer_span(bytes), SPAN("\n"));

    if (!end)
        return false;
    *message = json_loadb(bytes->data, (size_t)(end - bytes->data), 0, NULL);
    buffer_drop_front(bytes, (size_t)(end - bytes->data) + 1);
    return true;
}

json_t *control_pack_texts(const char *const *texts)
{
    json_t *packed = json_array();

    TEXTS_FOREACH (text, texts) {
        CLEANUP(buffer_free) struct buffer encoded = {0};

        base64_encode(&encoded, span_of(text));
        json_array_append_new(packed, json_string(buffer_text(&encoded)));
    }
    return packed;
}

const char **control_unpack_texts(const json_t *packed, struct arena *arena)
{
    const char **texts = NULL;

    for (size_t i = 0; i < json_array_size(packed); i++) {
        CLEANUP(buffer_free) struct buffer text = {0};

        base64_decode(&text, span_of(json_string_value(json_array_get(packed, i))));
        texts_add(arena, &texts, arena_printf(arena, "%s", buffer_text(&text)));
    }
    return texts;
}

struct result control_socket_hear(int fd, struct buffer *rest, json_t **answer, struct error *err)
{
    while (!control_take_line(rest, answer)) {
        char *room = buffer_reserve(rest, READ_SIZE);
        ssize_t len = room ? TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE)) : 0;

        if (len <= 0)
            return error_set(err, "the sandbox %s",
                             len && errno == EAGAIN ? "did not answer within a minute"
                                                    : "ended before it answered");
        rest->len += (size_t)len;
    }
    return control_outcome(*answer, err);
}

struct result control_outcome(const json_t *answer, struct error *err)
{
    const char *text = json_string_value(json_object_get(answer, "error"));

    if (!text)
        return RESULT_OK;
    error_set(err, "%s", text);
    err->code = error_code_from_word(json_string_value(json_object_get(answer, "code")));
    err->located = json_is_true(json_object_get(answer, "located"));
    return RESULT_FAILED;
}

json_t *json_text(const char *text)
{
    CLEANUP(buffer_free) struct buffer ascii = {0};
    json_t *string = text ? json_string(text) : NULL;

    text_as_ascii(&ascii, span_of(text));
    return string || !text ? string : json_string(buffer_text(&ascii));
}
