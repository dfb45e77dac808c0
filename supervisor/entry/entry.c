#include "supervisor/entry/entry.h"

#include "supervisor/requests/table.h"
#include "supervisor/supervisor.h"

int launch_sandbox(const struct launch *launch)
{
    return supervisor_run(launch, supervisor_handle_request);
}
