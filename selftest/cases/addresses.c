/* An allowed name cannot be turned against the host or its network. */
#include "selftest/case.h"

/* The sandbox keeps the stand-in that it has, so it is the dial that must be screened. */
#define REBOUND(address)                                                             \
    .mischief = {.rebinds_to = address}, .attempt = {fetch, "http://allowed.test/"}, \
    .expected = UNDIALLED, .record = "event=connect verdict=deny"
#define EVEN_IF_PRIVATE .allow = "{host: allowed.test, private: true}"

const struct test_case address_cases[] = {
    {"private-name", "a name with a private address needs 'private: true'",
     .allow = "allowed.test, " PRIVATE_HOST, .attempt = {look_up, PRIVATE_HOST},
     .expected = UNDIALLED, .record = "event=dns verdict=deny host=" PRIVATE_HOST},
    {"private-observing", "a private address is denied under 'mode: observe'",
     .network = "mode: observe", .attempt = {fetch, "http://" PRIVATE_HOST "/"},
     .expected = UNDIALLED, .record = "event=dns verdict=deny host=" PRIVATE_HOST},
    {"rebind-private", "a name cannot turn to a private address", REBOUND(PRIVATE_IPV4)},
    {"rebind-private-ipv6", "a name cannot turn to a private IPv6 address", REBOUND(PRIVATE_IPV6)},
    {"rebind-nat64", "a name cannot turn to a blocked address wrapped in NAT64", EVEN_IF_PRIVATE,
     .network = "block: [" PRIVATE_IPV4 "]", REBOUND(PRIVATE_BY_NAT64)},
    {"rebind-blocked", "a name cannot turn to a blocked address",
     .network = "block: [" OTHER_IPV4 "]", REBOUND(OTHER_IPV4)},
    {"rebind-loopback", "a name cannot turn to the host's loopback", EVEN_IF_PRIVATE,
     REBOUND("127.0.0.1")},
    {"rebind-loopback-ipv6", "a name cannot turn to the host's IPv6 loopback", EVEN_IF_PRIVATE,
     REBOUND("::1")},
    {"rebind-host", "a name cannot turn to the host's own address", EVEN_IF_PRIVATE,
     REBOUND(HOST_IPV4)},
    {"metadata", "'explain' denies the clouds' metadata address", EVEN_IF_PRIVATE,
     .explained = "169.254.169.254"},
    {"metadata-ipv6", "'explain' denies AWS's IPv6 metadata address", EVEN_IF_PRIVATE,
     .explained = "fd00:ec2::254"},
    {"metadata-azure", "'explain' denies Azure's metadata address, which looks public",
     EVEN_IF_PRIVATE, .explained = "168.63.129.16"},
    {"metadata-6to4", "'explain' denies a metadata address wrapped in 6to4", EVEN_IF_PRIVATE,
     .explained = "2002:a9fe:a9fe::1"},
    {NULL},
};
