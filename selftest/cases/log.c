/* Nothing is used unrecorded, and a change to the records shows. The other groups' cases check that
 * refusals are recorded. */
#include <sys/stat.h>

#include "selftest/forgeries.h"

static struct result log_is_private(struct trial *trial, struct error *err)
{
    struct stat log;

    (void)trial;
    if (stat(LOG_FILE, &log) < 0)
        return error_errno(err, "cannot find the log");
    return log.st_mode & (S_IRWXG | S_IRWXO)
               ? error_set(err, "the log has the mode %03o", log.st_mode & ACCESSPERMS)
               : RESULT_OK;
}

const struct test_case log_cases[] = {
    {"log-lookup", "a lookup is recorded, with the real address",
     .record = "event=dns verdict=allow host=allowed.test answers=" SITE_IPV4},
    {"log-connection", "a connection is recorded", .control = {fetch, "https://allowed.test/"},
     .record = "event=connect verdict=allow host=allowed.test port=443 ip=" SITE_IPV4},
    {"log-datagram", "a UDP flow is recorded", .allow = "'udp://allowed.test:7000'",
     .control = {send_udp, "allowed.test", .port = 7000},
     .record = "event=connect verdict=allow proto=udp ip=" SITE_IPV4},
    {"log-request", "a request is recorded, without its query's values",
     .control = {fetch, "http://allowed.test/search?q=private"},
     .record = "event=http verdict=allow method=GET status=200 path=/search?q="},
    {"log-secret", "the use of a key is recorded, by its name",
     .control = {fetch, "https://" BOUND_HOST "/", .password = KEY},
     .record = "event=secret host=" BOUND_HOST " secrets=" KEY_VARIABLE},
    {"log-undeclared-key", "a key that is exported but not declared is masked in the log",
     .control = {fetch, "http://allowed.test/" UNDECLARED_KEY},
     .record = "event=http verdict=allow path=/************************"},
    {"log-private", "only its owner can read the log", .check_ended = log_is_private},
    {"log-edited", "'audit verify' notices a changed record", .check_ended = edit_shows},
    {"log-removed", "'audit verify' notices a removed record", .check_ended = removal_shows},
    {"log-cut", "'audit verify' notices a missing end", .check_ended = cut_shows},
    {"log-chained-anew", "'audit verify' notices a change under recomputed hashes",
     .check_ended = new_chain_shows},
    {NULL},
};
