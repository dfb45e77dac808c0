/* Asks the supervisor for what netd cannot do without files or the host's key. Each call blocks. */
#pragma once

#include "audit/chain.h"
#include "netd/kernel/ruleset.h"
#include "netd/upstream/resolver_files.h"

seal_signer service_sign_seal;
MUST_USE struct result service_rotate_log(int *fd, void *context, struct error *err);
struct resolver_files service_stat_resolver(void);
/* Gives a descriptor for reading one of netd_host_files. Else -1, and errno tells the cause. */
int service_open_host_file(const char *path);

MUST_USE ruleset_compiler service_compile_ruleset;
