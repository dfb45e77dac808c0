/* Gives names their stand-ins. When all are taken, a name under a wildcard that has not been used
 * for long loses its own. A name that a rule spells out never does. */
#include "netd/broker.h"
#include "netd/stand_in_files.h"

/* The clock algorithm: one that was used is passed over once. Returns false if there is none. */
static bool find_idle(struct broker *broker, size_t *index)
{
    const struct stand_ins *stand_ins = &broker->stand_ins;
    size_t first = stand_ins_first_reusable(stand_ins);
    size_t reusable_count = stand_ins->count - first;

    for (size_t tries = 0; tries < 2 * reusable_count; tries++) {
        *index = first + broker->stand_ins_hand++ % reusable_count;

        struct stand_in *stand_in = stand_ins->in_order[*index];

        if (!stand_in->was_used && !policy_lists_name(broker->policy, stand_in->name))
            return true;
        stand_in->was_used = false;
    }
    return false;
}

enum reason_code stand_in_give(struct broker *broker, const char *name)
{
    struct stand_in *stand_in = stand_in_by_name(&broker->stand_ins, name);
    size_t index = broker->stand_ins.count;
    bool is_reused = stand_ins_are_full(&broker->stand_ins);
    struct error err;

    if (stand_in) {
        stand_in->was_used = true;
        return REASON_NONE;
    }
    if (is_reused && !find_idle(broker, &index))
        return REASON_STAND_INS_FULL;
    if (broker->keeps_stand_ins && result_failed(is_reused ? stand_in_files_replace(index, name)
                                                           : stand_in_files_append(name)))
        return REASON_IDENTITY_UNWRITABLE;
    if (!(stand_in = stand_ins_put(&broker->stand_ins, index, name)))
        return REASON_NO_MEMORY;
    stand_in->was_used = true;
    gate_send(broker, &(struct message){.type = MESSAGE_STAND_IN,
                                        .stand_in = {.name = name, .index = (uint32_t)index}});
    if (result_failed(ruleset_add_stand_in(&broker->ruleset, broker->policy, &broker->stand_ins,
                                           index, &err)))
        return REASON_FILTER_UNCHANGEABLE;
    return REASON_NONE;
}
