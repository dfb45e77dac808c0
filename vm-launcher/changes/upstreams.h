/* `git push -u` and `git switch` write git's settings, which a guest has only as a shadow. */
#pragma once

#include "vm-launcher/changes/run.h"

/* In shared volumes, settings that differ only in their branches' upstreams no longer count as
 * changed. Prints the commands that set the new upstreams on the host. */
void upstreams_settle(struct run *run);
