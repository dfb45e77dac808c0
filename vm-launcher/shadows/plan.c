/* keyweir-share's plan as a name-value list. */
#include "vm-launcher/shadows/plan.h"

#include "vm-launcher/shadows/format.h"

void share_plan_encode(struct buffer *out, const struct share_plan *plan)
{
    nv_add_number(out, "version", SHADOWS_VERSION);
    nv_add_number(out, "guest_user", plan->guest_user);
    nv_add_number(out, "guest_group", plan->guest_group);
    for (size_t i = 0; i < plan->volume_count; i++) {
        size_t start = nv_begin(out, "volume");

        nv_add_text(out, "source", plan->volumes[i].source);
        nv_add_text(out, "target", plan->volumes[i].target);
        nv_add_number(out, "is_read_only", plan->volumes[i].is_read_only);
        nv_add_number(out, "is_private", plan->volumes[i].is_private);
        nv_end(out, start);
    }
    cover_rules_encode(out, &plan->rules);
    nv_add_texts(out, "covered", plan->covered);
    nv_add_texts(out, "blocked", plan->blocked);
    nv_add_text(out, "shadows", plan->shadows);
    nv_add_text(out, "sandboxfile", plan->sandboxfile);
    nv_add_number(out, "disk_size", plan->disk_size);
    nv_add_number(out, "recorded_read_size", plan->recorded_read_size);
}

struct result share_plan_decode(struct span bytes, struct share_plan *plan)
{
    struct nv_reader in = nv_read(bytes);
    struct nv_reader item;

    if (nv_number(&in, "version", UINT32_MAX) != SHADOWS_VERSION ||
        nv_count(&in, "volume") > VOLUMES_MAX)
        return RESULT_FAILED;
    plan->guest_user = (uid_t)nv_number(&in, "guest_user", UINT32_MAX);
    plan->guest_group = (gid_t)nv_number(&in, "guest_group", UINT32_MAX);
    for (struct nv_iterator volumes = nv_each(&in, "volume"); nv_next_list(&volumes, &item);)
        plan->volumes[plan->volume_count++] =
            (struct shared_volume){.source = nv_text(&item, "source"),
                                   .target = nv_text(&item, "target"),
                                   .is_read_only = nv_flag(&item, "is_read_only"),
                                   .is_private = nv_flag(&item, "is_private")};
    cover_rules_decode(&in, EFFECTS_ALL, &plan->rules);
    plan->covered = nv_texts(&in, "covered", &plan->rules.arena);
    plan->blocked = nv_texts(&in, "blocked", &plan->rules.arena);
    plan->shadows = nv_text(&in, "shadows");
    plan->sandboxfile = nv_optional_text(&in, "sandboxfile");
    plan->disk_size = nv_number(&in, "disk_size", UINT64_MAX);
    plan->recorded_read_size = nv_number(&in, "recorded_read_size", UINT64_MAX);
    return result_from(!in.failed && !plan->rules.arena.failed);
}
