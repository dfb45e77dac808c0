/* Checks the settings that the command line and a CONTROL_LAUNCH request both give as text. */
#include "supervisor/launch.h"

struct result launch_set_engine(struct launch *launch, const char *name, struct error *err)
{
    if (!name)
        launch->engine = VM_ENGINE_ANY;
    else if (strcmp(name, "kvm") == 0)
        launch->engine = VM_ENGINE_KVM;
    else if (strcmp(name, "qemu") == 0)
        launch->engine = VM_ENGINE_QEMU;
    else
        return error_usage(err, "unknown engine '%s'; use kvm or qemu", name);
    return RESULT_OK;
}

struct result launch_set_attachment(struct launch *launch, struct attachment_request wanted,
                                    struct arena *arena, struct error *err)
{
    if ((wanted.netns != NULL) + (wanted.pid != NULL) + (wanted.tap != NULL) != 1)
        return error_usage(err,
                           "say what to gate, with one of --netns PATH, --pid PID and --tap NAME");
    if (wanted.owner && !wanted.tap)
        return error_usage(err, "--owner is the user who may open the device of --tap; remove it");
    launch->attachment = wanted;
    launch->request.tap = wanted.tap;
    launch->request.netns =
        wanted.pid ? arena_printf(arena, "/proc/%s/ns/net", wanted.pid) : wanted.netns;
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
