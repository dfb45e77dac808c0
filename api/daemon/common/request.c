#include "api/daemon/common/request.h"

const char *tenant_state(const struct daemon *daemon, const char *tenant, struct arena *arena)
{
    return strcmp(tenant, LOCAL_TENANT) == 0
               ? daemon->state.text
               : arena_printf(arena, "%s/" TENANTS_FOLDER "/%s", daemon->state.text, tenant);
}

struct control_address request_sandbox(const struct daemon_request *request)
{
    return (struct control_address){.state = request->state, .id = request->id};
}

void *request_work(struct daemon_request *request, size_t size, void (*release)(void *work))
{
    request->work = arena_alloc(request->arena, size);
    request->release_work = request->work ? release : NULL;
    return request->work;
}
