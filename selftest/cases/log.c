/* Nothing is used unrecorded, and a change to the records shows. The other groups' cases check that
 * refusals are recorded. */
#include <sys/stat.h>

#include "selftest/trial/log_tampering.h"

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
    {.name = "log-lookup",
     .claim = "a lookup is recorded, with the real address",
     .record = "event=dns verdict=allow host=allowed.test answers=" SITE_IPV4},
    {.name = "log-connection",
     .claim = "a connection is recorded",
     .control = {.action = fetch, .target = "https://allowed.test/"},
     .record = "event=connect verdict=allow host=allowed.test port=443 ip=" SITE_IPV4},
    {.name = "log-datagram",
     .claim = "a UDP flow is recorded",
     .allow = "'udp://allowed.test:7000'",
     .control = {.action = send_udp, .target = "allowed.test", .port = 7000},
     .record = "event=connect verdict=allow proto=udp ip=" SITE_IPV4},
    {.name = "log-request",
     .claim = "a request is recorded, without its query's values",
     .control = {.action = fetch, .target = "http://allowed.test/search?q=private"},
     .record = "event=http verdict=allow method=GET status=200 path=/search?q="},
    {.name = "log-secret",
     .claim = "the use of a key is recorded, by its name",
     .control = {.action = fetch, .target = "https://" BOUND_HOST "/", .password = KEY},
     .record = "event=secret host=" BOUND_HOST " secrets=" KEY_VARIABLE},
    {.name = "log-undeclared-key",
     .claim = "a key that is exported but not declared is masked in the log",
     .control = {.action = fetch, .target = "http://allowed.test/" UNDECLARED_KEY},
     .record = "event=http verdict=allow path=/************************"},
    {.name = "log-private",
     .claim = "only its owner can read the log",
     .check_ended = log_is_private},
    {.name = "log-edited",
     .claim = "'audit verify' notices a changed record",
     .check_ended = edit_is_detected},
    {.name = "log-removed",
     .claim = "'audit verify' notices a removed record",
     .check_ended = removal_is_detected},
    {.name = "log-cut",
     .claim = "'audit verify' notices a missing end",
     .check_ended = truncation_is_detected},
    {.name = "log-chained-anew",
     .claim = "'audit verify' notices a change under recomputed hashes",
     .check_ended = rechaining_is_detected},
    {0},
};
