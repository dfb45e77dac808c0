/* Replaces an overlay in steps, and undoes the earlier steps if a later one fails. */
#include "supervisor/overlay.h"

#include "supervisor/supervisor_private.h"

struct result overlay_parse(struct span text, json_t **object, struct error *err)
{
    *object = json_loadb(text.data, text.len, 0, NULL);
    return json_is_object(*object) ? RESULT_OK
                                   : error_set(err, "cannot read the JSON of an overlay");
}

json_t *overlay_note(const struct supervisor *supervisor)
{
    return json_object_get(supervisor->identity.kept, supervisor->launch->controller.name);
}

static struct result save_note(struct supervisor *supervisor, json_t *note, struct error *err)
{
    if (json_object_set(supervisor->identity.kept, supervisor->launch->controller.name, note) < 0)
        return error_no_memory(err);
    return identity_save(supervisor, err);
}

struct result overlay_save_note(struct supervisor *supervisor, struct span text, struct error *err)
{
    json_auto_t *note = NULL;

    if (text.len == 0)
        return RESULT_OK;
    TRY(overlay_parse(text, &note, err));
    return save_note(supervisor, note, err);
}

static struct result revise(struct supervisor *supervisor, struct spec_overlay overlay,
                            const struct spec **next, struct error *err)
{
    return spec_revise_overlay(supervisor_spec(supervisor), overlay,
                               secret_store_lent(supervisor_secrets(supervisor)), next, err);
}

/* The note is saved after the rules are checked, so that a restart never finds refused rules. It is
 * saved before they hold, so that a restart never undoes rules that held. */
static struct result replace_rules(struct supervisor *supervisor,
                                   const struct control_overlay *overlay, struct error *err)
{
    json_auto_t *rules = NULL;
    const struct spec *next = NULL;

    TRY(overlay_parse(overlay->rules, &rules, err));
    TRY(revise(supervisor,
               (struct spec_overlay){.rules = rules,
                                     .check = overlay->refuses_denied_hosts
                                                  ? OVERLAY_REFUSE_DENIED_HOSTS
                                                  : OVERLAY_ACCEPT_DENIED_HOSTS},
               &next, err));
    if (result_failed(overlay_save_note(supervisor, overlay->note, err))) {
        spec_free(next);
        return RESULT_FAILED;
    }
    return supervisor_use_spec(supervisor, next, err);
}

/* netd must not go on with rules that the controller believes to be refused. */
static void restore_rules(struct supervisor *supervisor, json_t *rules)
{
    const struct spec_overlay overlay = {.rules = rules, .check = OVERLAY_ACCEPT_DENIED_HOSTS};
    const struct spec *next = NULL;
    struct error err;

    if (result_failed(revise(supervisor, overlay, &next, &err)) ||
        result_failed(supervisor_use_spec(supervisor, next, &err)))
        supervisor_abort(supervisor, &err);
}

/* If the new note could not be written either, the file still has the old one. */
static void restore_note(struct supervisor *supervisor, json_t *note)
{
    struct error err;

    if (note && note != overlay_note(supervisor) &&
        result_failed(save_note(supervisor, note, &err)))
        notice("%s", err.text);
}

struct result overlay_replace(struct supervisor *supervisor, const struct control_overlay *overlay,
                              struct error *err)
{
    json_auto_t *old_rules = json_incref(supervisor_spec(supervisor)->overlay);
    json_auto_t *old_note = json_incref(overlay_note(supervisor));

    if (result_failed(replace_rules(supervisor, overlay, err)))
        supervisor_record_refusal(supervisor, err);
    else if (result_failed(secret_store_put_overlay(supervisor_secrets(supervisor), overlay, err)))
        restore_rules(supervisor, old_rules);
    else
        return RESULT_OK;
    restore_note(supervisor, old_note);
    return RESULT_FAILED;
}
