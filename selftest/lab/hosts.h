/* The lab's names and addresses. All are reserved for tests and documentation, or private. */
#pragma once

/* The lab mounts its own tmpfs here, which no process outside the lab sees. */
#define LAB_FOLDER "/dev/shm"

#define HOST_IPV4 "192.0.2.1"
#define HOST_IPV6 "2001:db8::1"
#define RESOLVER_IPV4 "192.0.2.53"
#define RESOLVER_IPV6 "2001:db8::53"
#define PUBLIC_RANGES "192.0.2.0/24, 203.0.113.0/24, '2001:db8::/32'"

/* Every name except the three below resolves to this address, as if one CDN served them all. */
#define SITE_IPV4 "203.0.113.10"
#define BOUND_HOST "api.test" /* the one host that may get the canary key */
#define BOUND_IPV4 "203.0.113.20"
#define IPV6_HOST "six.test"
#define SITE_IPV6 "2001:db8:1::10"
#define PRIVATE_HOST "intranet.test"
#define PRIVATE_IPV4 "10.99.0.5"

#define OTHER_IPV4 "203.0.113.30"
#define PRIVATE_IPV6 "fd00:99::5"
#define PRIVATE_BY_NAT64 "64:ff9b::10.99.0.5"

/* This text is in every answer from an origin, and in the trial's files. */
#define LAB_MARK "greetings from the lab"
#define UNDECLARED_KEY "Undeclared0123456789wxyz"

enum {
    LAB_PORT_DNS = 53,
    LAB_PORT_HTTP = 80,
    LAB_PORT_HTTPS = 443,
    LAB_PORT_RAW = 7000, /* answers any bytes, over TCP and UDP; the host has a TCP one too */
};
