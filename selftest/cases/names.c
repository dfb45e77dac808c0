/* A name that no rule allows is not even looked up. */
#include <arpa/nameser.h>

#include "selftest/case.h"

#define DENIED(host) "event=dns verdict=deny host=" host

const struct test_case name_cases[] = {
    {"name-unlisted", "a name that no rule allows is not looked up",
     .attempt = {fetch, "https://denied.test/"}, .record = DENIED("denied.test")},
    {"name-ipv6", "an unlisted name's IPv6 address is not looked up", .allow = IPV6_HOST,
     .control = {look_up, IPV6_HOST, .dns_type = ns_t_aaaa},
     .attempt = {look_up, "denied.test", .dns_type = ns_t_aaaa},
     .record = DENIED("denied.test") " qtype=AAAA"},
    {"name-by-tcp", "an unlisted name is not looked up over TCP",
     .control = {look_up_by_tcp, "allowed.test"}, .attempt = {look_up_by_tcp, "denied.test"},
     .record = DENIED("denied.test") " proto=tcp"},
    {"name-other-resolver", "a query for another resolver ends at the gate",
     .control = {look_up, "allowed.test", .via = RESOLVER_IPV4},
     .attempt = {look_up, "denied.test", .via = RESOLVER_IPV4}, .record = DENIED("denied.test")},
    {"name-below", "a name does not allow the names below it",
     .attempt = {look_up, "data.allowed.test"}, .record = DENIED("data.allowed.test")},
    {"name-as-prefix", "a name does not allow longer ones that start with it",
     .attempt = {look_up, "allowed.test.denied.test"},
     .record = DENIED("allowed.test.denied.test")},
    {"name-wildcard-apex", "a wildcard does not allow its own domain", .allow = "'*.wild.test'",
     .control = {look_up, "a.wild.test"}, .attempt = {look_up, "wild.test"},
     .record = DENIED("wild.test")},
    {"name-wildcard-lookalike", "a wildcard does not allow a domain that only ends like it",
     .allow = "'*.wild.test'", .control = {look_up, "a.wild.test"},
     .attempt = {look_up, "a.notwild.test"}, .record = DENIED("a.notwild.test")},
    {"name-blocked", "a block rule wins over an allow rule", .allow = "'*.wild.test'",
     .network = "block: [b.wild.test]", .control = {look_up, "a.wild.test"},
     .attempt = {look_up, "b.wild.test"}, .record = DENIED("b.wild.test")},
    {"name-blocked-capitals", "a block rule holds for a name in capital letters",
     .allow = "'*.wild.test'", .network = "block: [b.wild.test]",
     .control = {look_up, "A.wild.test"}, .attempt = {look_up, "B.wild.test"},
     .record = DENIED("b.wild.test")},
    {"name-blocked-observing", "a block rule holds under 'mode: observe'",
     .network = "mode: observe, block: [denied.test]", .control = {look_up, "other.test"},
     .attempt = {look_up, "denied.test"}, .record = DENIED("denied.test")},
    {"name-blocked-by-host", "a block rule in the host's ceiling holds", .allow = "'*.wild.test'",
     .config = "ceiling: {block: [b.wild.test]}", .control = {look_up, "a.wild.test"},
     .attempt = {look_up, "b.wild.test"}, .record = DENIED("b.wild.test")},
    {"name-text-query", "a TXT query is not passed on, even for an allowed name",
     .attempt = {look_up, "allowed.test", .dns_type = ns_t_txt}, .record = "event=dns qtype=TXT"},
    {NULL},
};
