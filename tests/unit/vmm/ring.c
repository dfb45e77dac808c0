/* Guest memory and virtio rings with hostile contents: no access may leave the guest's memory. */
#include <linux/virtio_ring.h>

#include "base/cleanup.h"
#include "tests/unit/unit.h"
#include "vm-launcher/vmm/virtio/ring.h"

enum {
    MEMORY_SIZE = 4096,
    RING_SIZE = 8,
    AVAILABLE_AT = 256,
    USED_AT = 512
};

TEST(no_range_reaches_past_the_guests_memory)
{
    char byte;
    const struct guest_memory large = {.bytes = &byte, .size = MEMORY_HOLE_START + 4096};

    assert_non_null(memory_at(&large, 0, MEMORY_HOLE_START));
    assert_null(memory_at(&large, MEMORY_HOLE_START - 1, 2));
    assert_null(memory_at(&large, MEMORY_HOLE_START + 1, 1));
    assert_null(memory_at(&large, MEMORY_HOLE_END, 4097));
    assert_null(memory_at(&large, UINT64_MAX, 2));
    assert_null(memory_at(&large, 2, UINT64_MAX));
}

TEST(a_ring_full_of_nonsense_gives_only_the_guests_own_bytes)
{
    AUTO_FREE char *bytes = calloc(1, MEMORY_SIZE);
    const struct guest_memory memory = {.bytes = bytes, .size = MEMORY_SIZE};
    size_t outcomes[3] = {0};
    uint32_t seed = 3;

    for (int round = 0; round < 20000 && bytes; round++) {
        struct ring ring = {.size = RING_SIZE,
                            .ready = 1,
                            .descriptors = 0,
                            .available = AVAILABLE_AT,
                            .used = USED_AT};
        struct vring_avail *available = (void *)(bytes + AVAILABLE_AT);
        struct descriptor_chain chain;

        for (size_t i = 0; i < RING_SIZE; i++)
            ((struct vring_desc *)bytes)[i] =
                (struct vring_desc){.addr = next_random(&seed) % 4200,
                                    .len = next_random(&seed) % 600,
                                    .flags = next_random(&seed) % 5,
                                    .next = next_random(&seed) % (RING_SIZE + 1)};
        available->idx = next_random(&seed) % (RING_SIZE + 2);
        available->ring[0] = next_random(&seed) % (RING_SIZE + 1);

        enum ring_status status = ring_peek(&ring, &memory, &chain);

        outcomes[status]++;
        for (size_t i = 0;
             status == RING_HAS_REQUEST && i < chain.readable.count + chain.writable.count; i++)
            assert_in_range((char *)chain.storage[i].iov_base + chain.storage[i].iov_len - bytes, 0,
                            MEMORY_SIZE);
    }
    assert_true(outcomes[RING_BROKEN] && outcomes[RING_EMPTY] && outcomes[RING_HAS_REQUEST]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_range_reaches_past_the_guests_memory),
        cmocka_unit_test(a_ring_full_of_nonsense_gives_only_the_guests_own_bytes)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
