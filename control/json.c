/* A status in the JSON that users are shown. */
#include "control/json.h"

#include "control/messages.h"

static json_t *as_json(const struct layout *layout, const void *value)
{
    json_auto_t *object = json_object();

    return result_failed(layout_encode(layout, value, object)) ? NULL : MOVE(object);
}

json_t *control_status_as_json(const struct control_status *status)
{
    return as_json(&status_layout, status);
}

json_t *control_secrets_as_json(const struct control_status *status)
{
    json_auto_t *whole = control_status_as_json(status);

    return json_incref(json_object_get(whole, "secrets"));
}

json_t *control_attachment_as_json(const struct control_attachment *attachment)
{
    return as_json(&attachment_layout, attachment);
}

const char *control_secret_state_word(enum control_secret_state state)
{
    return secret_state_words[state];
}
