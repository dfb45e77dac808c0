/* Revokes the key, reloads the rules or fills the log of a running sandbox. */
#include "selftest/trial/changes.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "selftest/trial/processes.h"
#include "selftest/trial/trial_folder.h"

struct result revoke_key(struct trial *trial, struct error *err)
{
    return trial_command(
        trial, (const char *[]){"secret", "revoke", SANDBOX_ID, KEY_VARIABLE, NULL}, 0, err);
}

struct result withdraw_rules(struct trial *trial, struct error *err)
{
    TRY(trial_write_sandboxfile(trial, "", err));
    return trial_command(trial, (const char *[]){"reload", SANDBOX_ID, NULL}, 0, err);
}

struct result fill_log(struct trial *trial, struct error *err)
{
    struct stat log;
    pid_t netd;

    TRY(find_netd(trial, &netd, err));
    if (stat(LOG_FILE, &log) < 0 ||
        prlimit(netd, RLIMIT_FSIZE,
                &(struct rlimit){.rlim_cur = log.st_size, .rlim_max = log.st_size}, NULL) < 0)
        return error_errno(err, "cannot limit the size of the log");
    return RESULT_OK;
}
