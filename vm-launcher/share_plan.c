/* keyweir-share's plan as a name-value list. */
#include "vm-launcher/share_plan.h"

void share_plan_encode(struct buffer *out, const struct share_plan *plan)
{
    nv_add_text(out, "virtiofsd", plan->virtiofsd);
    nv_add_number(out, "guest_user", plan->guest_user);
    nv_add_number(out, "guest_group", plan->guest_group);
    for (size_t i = 0; i < plan->volume_count; i++) {
        size_t start = nv_begin(out, "volume");

        nv_add_text(out, "source", plan->volumes[i].source);
        nv_add_number(out, "is_read_only", plan->volumes[i].is_read_only);
        nv_end(out, start);
    }
    for (size_t i = 0; i < plan->cover_count; i++)
        cover_encode(out, "cover", &plan->covers[i]);
}

struct result share_plan_decode(struct span bytes, struct arena *arena, struct share_plan *plan)
{
    struct nv_reader in = nv_read(bytes);
    struct nv_reader item;

    *plan = (struct share_plan){
        .virtiofsd = nv_text(&in, "virtiofsd"),
        .guest_user = (uid_t)nv_number(&in, "guest_user", UINT32_MAX),
        .guest_group = (gid_t)nv_number(&in, "guest_group", UINT32_MAX),
        .covers = arena_alloc(arena, nv_count(&in, "cover") * sizeof *plan->covers)};
    if (!plan->covers || nv_count(&in, "volume") > VOLUMES_MAX)
        return RESULT_FAILED;
    for (struct nv_iterator volumes = nv_each(&in, "volume"); nv_next_list(&volumes, &item);)
        plan->volumes[plan->volume_count++] = (struct shared_volume){
            .source = nv_text(&item, "source"), .is_read_only = nv_flag(&item, "is_read_only")};
    for (struct nv_iterator covers = nv_each(&in, "cover"); nv_next_list(&covers, &item);)
        plan->covers[plan->cover_count++] = cover_decode(&item, arena);
    return result_from(!in.failed);
}
