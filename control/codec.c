/* Encodes and decodes whole messages: what surrounds the fields that messages.c lists. Copies of
 * secrets in jansson's memory are wiped by the free() in base/wiping_free.c. */
#include "control/codec.h"

#include "base/json_text.h"
#include "control/messages.h"

#define RESTART_ADVICE "use the keyweir that started it, or stop it and start it again"

/* Releases before error codes flag an error with one of these keys instead. The first that is true
 * counts. */
static const struct {
    const char *key;
    enum error_code code;
} error_flags[] = {
    {.key = "stale", .code = ERROR_STALE_REVISION},
    {.key = "unknown", .code = ERROR_NOT_FOUND},
    {.key = "usage", .code = ERROR_USAGE},
};

static int add_bytes(const char *bytes, size_t len, void *buffer)
{
    buffer_add(buffer, span_bytes(bytes, len));
    return 0;
}

/* Takes over `envelope`, and adds the fields of `value` to it. */
static void encode(json_t *envelope, const struct layout *layout, const void *value,
                   struct buffer *out)
{
    json_auto_t *object = envelope;

    if (result_failed(layout_encode(layout, value, object)) ||
        json_dump_callback(object, add_bytes, out, JSON_COMPACT) < 0)
        out->failed = true;
    buffer_add(out, SPAN("\n"));
}

static void encode_keyed(const struct keyed_form *form, const void *value, struct buffer *out)
{
    encode(form->layout ? json_object() : json_pack("{s:b}", form->key, true), form->layout, value,
           out);
}

void control_encode_request(const struct control_request *request, struct buffer *out)
{
    const struct request_form *form = &request_forms[request->kind];

    /* All members of a union start at the same address, so `policy` stands for any of them. */
    encode(json_pack("{s:s, s:i}", "command", form->command, "version", CONTROL_VERSION),
           form->request, &request->policy, out);
}

void control_encode_input(const struct control_input *input, struct buffer *out)
{
    encode_keyed(&input_forms[input->kind], input, out);
}

void control_encode_event(const struct control_event *event, struct buffer *out)
{
    encode_keyed(&event_forms[event->kind], event, out);
}

void control_encode_reply(enum control_request_kind kind, const union control_reply *reply,
                          struct buffer *out)
{
    encode(json_pack("{s:i}", "version", CONTROL_VERSION), request_forms[kind].reply, reply, out);
}

void control_encode_error(const struct error *error, struct buffer *out)
{
    /* An older client chooses its exit status by "usage". */
    encode(json_pack("{s:i, s:o, s:s, s:b, s:i, s:b}", "version", CONTROL_VERSION, "error",
                     json_text(error->text), "code", error_code_word(error->code), "located",
                     error->located, "cause_at", error->cause_at, "usage",
                     error_exit_status(error) == EXIT_USAGE),
           NULL, NULL, out);
}

/* NULL unless the line is a JSON object. */
static json_t *parse(struct span line)
{
    json_auto_t *json = json_loadb(line.data, line.len, 0, NULL);

    return json_is_object(json) ? MOVE(json) : NULL;
}

static json_int_t version_of(const json_t *object)
{
    const json_t *version = json_object_get(object, "version");

    return version ? json_integer_value(version) : 1;
}

static struct result check_versions(json_int_t supervisors, json_int_t clients, struct error *err)
{
    if (supervisors == clients)
        return RESULT_OK;
    return error_with_code(err, ERROR_UNSUPPORTED_VERSION,
                           "this sandbox speaks version %lld of the control protocol, not version "
                           "%lld; " RESTART_ADVICE,
                           supervisors, clients);
}

struct result control_decode_request(struct span line, struct arena *arena,
                                     struct control_request *request, struct error *err)
{
    json_auto_t *object = parse(line);
    const char *command = json_string_value(json_object_get(object, "command"));

    memset(request, 0, sizeof *request);
    TRY(check_versions(CONTROL_VERSION, version_of(object), err));
    if (!command)
        return error_usage(err, "a control request is a JSON object with a \"command\"");
    for (enum control_request_kind kind = 0; kind < CONTROL_REQUEST_KIND_COUNT; kind++) {
        if (strcmp(command, request_forms[kind].command) != 0)
            continue;
        request->kind = kind;
        return layout_decode(request_forms[kind].request, object, arena, &request->policy, err);
    }
    return error_with_code(err, ERROR_UNSUPPORTED_VERSION,
                           "this sandbox's keyweir does not know that command; stop the sandbox, "
                           "and start it again with the newer keyweir");
}

/* The index of the form whose key `object` has, or `count`. */
static size_t find_keyed(const struct keyed_form *forms, size_t count, const json_t *object)
{
    size_t index = 0;

    while (index < count && !json_object_get(object, forms[index].key))
        index++;
    return index;
}

bool control_decode_input(struct span line, struct arena *arena, struct control_input *input)
{
    json_auto_t *object = parse(line);
    struct error ignored;

    memset(input, 0, sizeof *input);
    input->kind = find_keyed(input_forms, CONTROL_INPUT_KIND_COUNT, object);
    return input->kind < CONTROL_INPUT_KIND_COUNT &&
           !result_failed(
               layout_decode(input_forms[input->kind].layout, object, arena, input, &ignored));
}

static enum error_code code_of(const json_t *object)
{
    const char *word = json_string_value(json_object_get(object, "code"));

    for (size_t i = 0; !word && i < COUNT_OF(error_flags); i++)
        if (json_is_true(json_object_get(object, error_flags[i].key)))
            return error_flags[i].code;
    return error_code_from_word(word);
}

static struct result decode_error(const json_t *object, const char *text, struct error *err)
{
    json_int_t cause_at = json_integer_value(json_object_get(object, "cause_at"));

    error_with_code(err, code_of(object), "%s", text);
    err->located = json_is_true(json_object_get(object, "located"));
    if (cause_at > 0 && (size_t)cause_at <= strlen(err->text))
        err->cause_at = (unsigned short)cause_at;
    return RESULT_FAILED;
}

static struct result decode_event(const json_t *object, struct arena *arena,
                                  struct control_message *message, struct error *err)
{
    size_t kind = find_keyed(event_forms, CONTROL_EVENT_KIND_COUNT, object);

    if (kind == CONTROL_EVENT_KIND_COUNT)
        return RESULT_OK;
    message->kind = CONTROL_MESSAGE_EVENT;
    message->event.kind = kind;
    return layout_decode(event_forms[kind].layout, object, arena, &message->event, err);
}

struct result control_decode_message(enum control_request_kind kind, struct span line,
                                     struct arena *arena, struct control_message *message,
                                     struct error *err)
{
    const struct request_form *form = &request_forms[kind];
    json_auto_t *object = parse(line);
    const char *error = json_string_value(json_object_get(object, "error"));

    memset(message, 0, sizeof *message);
    if (!object)
        return error_set(err, "the sandbox's answer is no JSON object; " RESTART_ADVICE);
    if (error)
        return decode_error(object, error, err);
    /* The reply to a stop is empty, so its events are known by their own key. */
    if (kind == CONTROL_STOP
            ? json_object_get(object, event_forms[CONTROL_EVENT_NOTICE].key) != NULL
            : form->reply_key && !json_object_get(object, form->reply_key))
        return decode_event(object, arena, message, err);
    TRY(check_versions(version_of(object), CONTROL_VERSION, err));
    message->kind = CONTROL_MESSAGE_REPLY;
    return layout_decode(form->reply, object, arena, &message->reply, err);
}

bool control_may_take_long(enum control_request_kind kind)
{
    return request_forms[kind].may_take_long;
}
