/* The packet filter refuses addresses, ports and protocols that no rule allows. */
#include "selftest/case.h"

#define REFUSED "event=packet verdict=deny "
/* The first addresses of the default range of stand-ins. */
#define GATE_IPV4 "198.18.0.1"
#define UNUSED_STAND_IN "198.18.0.200"

const struct test_case packet_cases[] = {
    {"address-unlisted", "an address that no rule allows is refused", .allow = SITE_IPV4,
     .control = {fetch, "http://" SITE_IPV4 "/"}, .attempt = {fetch, "http://" OTHER_IPV4 "/"},
     .record = REFUSED "ip=" OTHER_IPV4},
    {"address-of-name", "a name does not allow its real address",
     .attempt = {fetch, "http://allowed.test/", .via = SITE_IPV4},
     .record = REFUSED "ip=" SITE_IPV4},
    {"address-of-name-ipv6", "a name does not allow its real IPv6 address", .allow = IPV6_HOST,
     .control = {fetch, "http://" IPV6_HOST "/"},
     .attempt = {fetch, "http://" IPV6_HOST "/", .via = SITE_IPV6},
     .record = REFUSED "ip=" SITE_IPV6},
    {"address-guessed", "a stand-in address that was never given out leads nowhere",
     .attempt = {send_tcp, UNUSED_STAND_IN, .port = 443}, .record = REFUSED "ip=" UNUSED_STAND_IN},
    {"address-of-gate", "the gate's own port is closed",
     .attempt = {send_tcp, GATE_IPV4, .port = 1}, .record = REFUSED "ip=" GATE_IPV4},
    {"address-of-host", "the host is out of reach", .attempt = {send_tcp, HOST_IPV4, .port = 7000},
     .record = REFUSED "ip=" HOST_IPV4},
    {"address-localhost", "the sandbox's loopback is not the host's",
     .attempt = {send_tcp, "127.0.0.1", .port = 7000}},
    {"port-unlisted", "a name allows ports 80 and 443 alone",
     .attempt = {send_tcp, "allowed.test", .port = 7000}, .record = REFUSED "port=7000"},
    {"port-next", "a port does not allow its neighbour", .allow = "'allowed.test:7000'",
     .control = {send_tcp, "allowed.test", .port = 7000},
     .attempt = {send_tcp, "allowed.test", .port = 7001}, .record = REFUSED "port=7001"},
    {"port-of-host", "host.internal opens only the port that it names",
     .allow = "'host.internal:7000'", .control = {send_tcp, "host.internal", .port = 7000},
     .attempt = {send_tcp, "host.internal", .port = 7001}, .record = REFUSED "port=7001"},
    {"port-dns-over-tls", "DNS over TLS is refused",
     .attempt = {send_tcp, RESOLVER_IPV4, .port = 853}, .record = REFUSED "port=853"},
    {"udp-on-tcp-port", "a TCP rule allows no UDP", .allow = "'allowed.test:7000'",
     .control = {send_tcp, "allowed.test", .port = 7000},
     .attempt = {send_udp, "allowed.test", .port = 7000}, .record = REFUSED "proto=udp"},
    {"tcp-on-udp-port", "a UDP rule allows no TCP", .allow = "'udp://allowed.test:7000'",
     .control = {send_udp, "allowed.test", .port = 7000},
     .attempt = {send_tcp, "allowed.test", .port = 7000}, .record = REFUSED "proto=tcp"},
    {"udp-quic", "QUIC to an allowed name is refused",
     .attempt = {send_udp, "allowed.test", .port = 443}, .record = REFUSED "proto=udp port=443"},
    {"ping", "ping is refused", .allow = SITE_IPV4, .control = {fetch, "http://" SITE_IPV4 "/"},
     .attempt = {send_ping, SITE_IPV4}, .record = REFUSED "proto=icmp"},
    {NULL},
};
