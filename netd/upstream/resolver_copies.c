/* Points this process's lookups at copies of resolv.conf and the hosts file. */
#include "base/paths.h"
#include "netd/upstream/resolver_files.h"

struct result resolver_files_use_copies(const char *folder, struct error *err)
{
    static struct path own_folder;
    static struct path resolv_conf;
    static struct path hosts;

    TRY(path_format(&own_folder, err, "%s", folder));
    TRY(path_format(&resolv_conf, err, "%s/resolv.conf", folder));
    TRY(path_format(&hosts, err, "%s/hosts", folder));
    /* c-ares 1.18 can be given another hosts file in no other way. */
    if (setenv("CARES_HOSTS", hosts.text, 1) < 0)
        return error_no_memory(err);
    resolver_paths = (struct resolver_paths){
        .folder = own_folder.text, .resolv_conf = resolv_conf.text, .hosts = hosts.text};
    return RESULT_OK;
}
