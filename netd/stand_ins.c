/* Gives names their stand-ins. When all are taken, a name under a wildcard that has not been used
 * for long loses its own. A name that a rule spells out never does. */
#include "supervisor/supervisor.h"

/* The clock algorithm: one that was used is passed over once. Returns false if there is none. */
static bool find_idle(struct supervisor *supervisor, size_t *index)
{
    const struct stand_ins *stand_ins = &supervisor->stand_ins;
    size_t first = stand_ins_first_reusable(stand_ins);
    size_t reusable_count = stand_ins->count - first;

    for (size_t tries = 0; tries < 2 * reusable_count; tries++) {
        *index = first + supervisor->stand_ins_hand++ % reusable_count;

        struct stand_in *stand_in = stand_ins->in_order[*index];

        if (!stand_in->was_used && !policy_lists_name(supervisor->spec->policy, stand_in->name))
            return true;
        stand_in->was_used = false;
    }
    return false;
}

enum reason_code stand_in_give(struct supervisor *supervisor, const char *name)
{
    struct stand_in *stand_in = stand_in_by_name(&supervisor->stand_ins, name);
    size_t index = supervisor->stand_ins.count;
    bool is_reused = stand_ins_are_full(&supervisor->stand_ins);
    struct error err;

    if (stand_in) {
        stand_in->was_used = true;
        return REASON_NONE;
    }
    if (is_reused && !find_idle(supervisor, &index))
        return REASON_STAND_INS_FULL;
    if (result_failed(is_reused ? identity_replace_name(&supervisor->identity, index, name)
                                : identity_add_name(&supervisor->identity, name)))
        return REASON_IDENTITY_UNWRITABLE;
    if (!(stand_in = stand_ins_put(&supervisor->stand_ins, index, name)))
        return REASON_NO_MEMORY;
    stand_in->was_used = true;
    gate_send(supervisor, &(struct message){MESSAGE_STAND_IN, .stand_in = {name, (uint32_t)index}});
    if (result_failed(ruleset_add_stand_in(&supervisor->ruleset, supervisor->spec->policy,
                                           &supervisor->stand_ins, index, &err)))
        return REASON_FILTER_UNCHANGEABLE;
    return REASON_NONE;
}
