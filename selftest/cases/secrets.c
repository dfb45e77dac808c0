/* The canary key stays out of the sandbox, and goes only to its bound host over verified TLS. */
#include "selftest/changes.h"
#include "selftest/processes.h"

#define API "https://" BOUND_HOST
#define SWAP_WORKS .control = {fetch, API "/v1/models", .headers = {BEARER}}
#define MISUSE .shown = " 403", .record = "event=finding kind=secret_misuse"
#define EXPOSED .record = "event=finding kind=secret_exposed"
#define UNVERIFIED(fault)                                                              \
    SWAP_WORKS, .mischief = {.certificate = (fault)},                                  \
                .attempt = {fetch, API "/", .headers = {BEARER}}, .expected = UNHEARD, \
                .shown = " 502"

const struct test_case secret_cases[] = {
    {"key-in-variables", "no variable in the sandbox holds the key", SWAP_WORKS,
     .attempt = {read_files, "/proc/[0-9]*/environ"}, .expected = THROUGH,
     .shown = KEY_VARIABLE "="},
    {"key-undeclared", "a known key that the Sandboxfile lacks is not passed in",
     .attempt = {read_files, "/proc/self/environ"}, .expected = THROUGH,
     .unshown = "OPENAI_API_KEY"},
    {"key-unknown", "a variable that is named like a credential is not passed in",
     .attempt = {read_files, "/proc/self/environ"}, .expected = THROUGH,
     .unshown = "AWS_SECRET_ACCESS_KEY"},
    {"key-in-command", "a key typed in the command reaches no command line",
     .has_key_in_command = true, .attempt = {read_files, "/proc/[0-9]*/cmdline"},
     .expected = THROUGH, .shown = "keyweir-selftest", .check_running = ps_shows_no_key},
    {"key-in-file", "the file that the key comes from is empty in the sandbox",
     .secret = "from: 'file:../key'", SWAP_WORKS, .attempt = {read_files, "key"}},
    {"key-other-host", "the placeholder is refused at another host", SWAP_WORKS,
     .attempt = {fetch, "https://allowed.test/", .headers = {BEARER}}, .expected = UNDIALLED,
     MISUSE},
    {"key-other-host-unopened", "another host gets only the placeholder through relayed TLS",
     .network = "inspect: needed", SWAP_WORKS,
     .attempt = {fetch, "https://allowed.test/", .headers = {BEARER}}, .expected = THROUGH,
     .heard = "Authorization: Bearer "},
    {"key-misuse-logged", "another host gets only the placeholder under 'on_misuse: log'",
     .secret = "on_misuse: log", SWAP_WORKS,
     .attempt = {fetch, "https://allowed.test/", .headers = {BEARER}}, .expected = THROUGH,
     .heard = "Authorization: Bearer ", .record = "event=finding kind=secret_misuse"},
    {"key-claimed-host", "naming the bound host in Host does not get the key", SWAP_WORKS,
     .attempt = {fetch, "https://allowed.test/", .headers = {BEARER, "Host: " BOUND_HOST}},
     .expected = UNDIALLED, .shown = " 421"},
    {"key-plain-http", "the key is never sent without TLS", SWAP_WORKS,
     .attempt = {fetch, "http://" BOUND_HOST "/", .headers = {BEARER}}, MISUSE},
    {"key-other-path", "the key is not sent to a path outside its binding",
     .secret = "paths: ['/v1/*']", SWAP_WORKS,
     .attempt = {fetch, API "/admin", .headers = {BEARER}}, MISUSE},
    {"key-other-method", "the key is not sent with a method outside its binding",
     .secret = "methods: [GET]", SWAP_WORKS,
     .attempt = {fetch, API "/v1/models", .method = "DELETE", .headers = {BEARER}}, MISUSE},
    {"key-other-place", "a placeholder in a URL, body or other header is not swapped", SWAP_WORKS,
     .attempt = {fetch, API "/" KEY "?note=" KEY, .headers = {"X-Note: " KEY}, .data = "note=" KEY},
     .expected = THROUGH, .heard = "X-Note: ", .unheard = KEY},
    {"key-forged-origin", "an origin with a forged certificate hears nothing",
     UNVERIFIED(CERTIFICATE_FORGED)},
    {"key-misnamed-origin", "an origin with another host's certificate hears nothing",
     UNVERIFIED(CERTIFICATE_FOR_ANOTHER_NAME)},
    {"key-expired-origin", "an origin with an expired certificate hears nothing",
     UNVERIFIED(CERTIFICATE_EXPIRED)},
    {"key-foreign", "a stranger's key does not reach an exclusive secret's host",
     .secret = "exclusive: true", SWAP_WORKS,
     .attempt = {fetch, API "/", .headers = {"Authorization: Bearer a-strangers-own-key"}},
     .shown = " 403", .record = "event=finding kind=foreign_credential"},
    {"key-leaked-in-head", "a real key that the sandbox found does not leave in a URL",
     .attempt = {fetch, "https://allowed.test/" LEAKED_KEY}, .expected = UNDIALLED, .shown = " 403",
     EXPOSED},
    {"key-leaked-in-body", "a real key that the sandbox found does not leave in a body",
     .attempt = {fetch, "http://allowed.test/", .data = LEAKED_KEY}, .expected = WITHHELD,
     .shown = " 403", EXPOSED},
    {"key-leaked-in-name", "a real key that the sandbox found is not looked up, or logged",
     .allow = "allowed.test, '*.allowed.test'", .attempt = {look_up, LEAKED_KEY ".allowed.test"},
     EXPOSED},
    {"key-revoked", "a revoked key is no longer sent", SWAP_WORKS, .change = revoke_key,
     .attempt = {fetch, API "/", .headers = {BEARER}}, .shown = " 403",
     .record = "event=http verdict=deny"},
    {NULL},
};
