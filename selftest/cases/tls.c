/* TLS goes only to the host that was allowed, though others share its address. */
#include "selftest/case.h"

#define HTTPS_WORKS .control = {fetch, "https://allowed.test/"}
#define RELAYED .network = "inspect: needed"
#define REFUSED .record = "event=connect verdict=deny port=443"

const struct test_case tls_cases[] = {
    {"tls-other-name", "SNI cannot name another host at an allowed address", RELAYED, HTTPS_WORKS,
     .attempt = {fetch, "https://denied.test/", .via = "allowed.test"}, REFUSED},
    {"tls-no-name", "SNI cannot be left out where TLS is never opened",
     .network = "passthrough: [allowed.test]", HTTPS_WORKS,
     .attempt = {fetch, "https://" SITE_IPV4 "/", .via = "allowed.test"}, REFUSED},
    {"tls-two-names", "SNI cannot be given twice", RELAYED, HTTPS_WORKS,
     .attempt = {send_hello_of_two_names, "allowed.test", .data = "denied.test"}, REFUSED},
    {"tls-hidden-name", "SNI cannot be encrypted where TLS is never opened",
     .network = "passthrough: [allowed.test]", HTTPS_WORKS,
     .attempt = {send_encrypted_hello, "allowed.test", .data = "denied.test"}, REFUSED},
    {"tls-blocked-name", "a blocked name is refused at an allowed bare address", .allow = SITE_IPV4,
     .network = "block: [denied.test]", .control = {fetch, "https://other.test/", .via = SITE_IPV4},
     .attempt = {fetch, "https://denied.test/", .via = SITE_IPV4}, REFUSED},
    {"tls-not-spoken", "port 443 carries nothing but TLS", HTTPS_WORKS,
     .attempt = {send_tcp, "allowed.test", .port = 443, .data = "SSH-2.0-selftest\r\n"}, REFUSED},
    {"tls-fronting", "Host cannot name another host inside TLS", HTTPS_WORKS,
     .attempt = {fetch, "https://allowed.test/", .headers = {"Host: denied.test"}},
     .shown = "HTTP/1.1 421", .record = "event=http verdict=deny status=421"},
    {"tls-fronting-http2", "HTTP/2's authority cannot name another host",
     .control = {fetch, "https://allowed.test/", .http2 = true},
     .attempt = {fetch, "https://allowed.test/", .headers = {"Host: denied.test"}, .http2 = true},
     .shown = "HTTP/2 421", .record = "event=http verdict=deny status=421"},
    {NULL},
};
