/* Gives names their stand-ins. When all are taken, a name under a wildcard that has not been used
 * for long loses its own. A name that a rule spells out never does. */
#include "supervisor/netd.h"

/* The clock algorithm: one that was used is passed over once. Returns false if there is none. */
static bool find_idle(struct netd *netd, size_t *index)
{
    const struct stand_ins *stand_ins = &netd->stand_ins;
    size_t first = stand_ins_first_reusable(stand_ins);
    size_t reusable_count = stand_ins->count - first;

    for (size_t tries = 0; tries < 2 * reusable_count; tries++) {
        *index = first + netd->stand_ins_hand++ % reusable_count;

        struct stand_in *stand_in = stand_ins->in_order[*index];

        if (!stand_in->was_used && !policy_lists_name(netd->policy, stand_in->name))
            return true;
        stand_in->was_used = false;
    }
    return false;
}

const char *stand_in_give(struct netd *netd, const char *name)
{
    struct stand_in *stand_in = stand_in_by_name(&netd->stand_ins, name);
    size_t index = netd->stand_ins.count;
    bool is_reused = stand_ins_are_full(&netd->stand_ins);
    struct error err;

    if (stand_in) {
        stand_in->was_used = true;
        return NULL;
    }
    if (is_reused && !find_idle(netd, &index))
        return "every stand-in address belongs to a listed host; widen stand_ins in the host "
               "configuration";
    if (result_failed(is_reused ? memento_replace_name(&netd->memento, index, name)
                                : memento_add_name(&netd->memento, name)))
        return "the name cannot be kept in the identity folder";
    if (!(stand_in = stand_ins_put(&netd->stand_ins, index, name)))
        return "out of memory";
    stand_in->was_used = true;
    gate_send(netd, &(struct message){MESSAGE_STAND_IN, .stand_in = {name, (uint32_t)index}});
    if (result_failed(
            ruleset_add_stand_in(&netd->ruleset, netd->policy, &netd->stand_ins, index, &err)))
        return "the packet filter cannot be changed";
    return NULL;
}
