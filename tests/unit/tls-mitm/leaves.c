/* The cache of leaf certificates, under a wall clock that the test controls. */
#include <openssl/ssl.h>

#include "tests/unit/unit.h"
#include "tls-mitm/tls/leaves.h"
#include "vault/authority.h"

#define DAY (24L * 3600)

static time_t wall_clock = 2000000000;

/* Stands in for libc's. NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
time_t time(time_t *now)
{
    if (now)
        *now = wall_clock;
    return wall_clock;
}

static uint64_t serial_of_valid_leaf(struct leaves *leaves)
{
    SSL *tls = leaves_accept(leaves, "example.com");
    X509 *leaf = SSL_get_certificate(tls);
    uint64_t serial = 0;

    assert_int_equal(X509_cmp_time(X509_get0_notBefore(leaf), &wall_clock), -1);
    assert_int_equal(X509_cmp_time(X509_get0_notAfter(leaf), &wall_clock), 1);
    ASN1_INTEGER_get_uint64(&serial, X509_get0_serialNumber(leaf));
    SSL_free(tls);
    return serial;
}

TEST(a_cached_leaf_is_minted_again_when_the_wall_clock_jumps)
{
    OWNED(authority_free) struct authority *authority = NULL;
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct error err;

    assert_ok(authority_create(&authority, &err));
    authority_encode(authority, &encoded);

    struct leaves *leaves = leaves_new(buffer_span(&encoded));
    uint64_t first = serial_of_valid_leaf(leaves);

    assert_int_equal(serial_of_valid_leaf(leaves), first);
    wall_clock += 90 * DAY;
    assert_int_not_equal(serial_of_valid_leaf(leaves), first);
    wall_clock -= 110 * DAY;
    serial_of_valid_leaf(leaves);
    leaves_free(leaves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cached_leaf_is_minted_again_when_the_wall_clock_jumps)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
