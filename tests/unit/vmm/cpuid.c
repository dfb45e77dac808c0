/* The features, caches and state sizes of these processors are those that the Firecracker project
 * recorded under KVM (tests/data/cpu_template_helper in firecracker-microvm/firecracker). The
 * topology in them is set to a large host's, as KVM passes it on, and VMX or SVM is on. */
#include "vm-launcher/vmm/x86/cpuid.h"

#include "base/cleanup.h"
#include "tests/unit/unit.h"

struct leaf {
    uint32_t function, index, eax, ebx, ecx, edx;
};

struct processor {
    const struct leaf *leaves;
    size_t count;
};

static const struct leaf cascade_lake[] = {
    {0, 0, 0x16, 0x756e6547, 0x6c65746e, 0x49656e69},
    {1, 0, 0x50657, 0x2a400800, 0x76fa3223, 0x0f8bfbff},
    {4, 0, 0x7c004121, 0x1c0003f, 0x3f},
    {4, 1, 0x7c004122, 0x1c0003f, 0x3f},
    {4, 2, 0x7c004143, 0x3c0003f, 0x3ff},
    {4, 3, 0x7c0fc163, 0x280003f, 0xcfff, 5},
    {4, 4},
    {7, 0, 0, 0xd19f67eb, 0x80c, 0xac000400},
    {0xb, 0, 1, 2, 0x100, 42},
    {0xb, 1, 6, 48, 0x201, 42},
    {0xb, 2, 0, 0, 2, 42},
    {0xd, 0, 0x2ff, 0xa88, 0xa88},
    {0x80000001, 0, 0, 0, 0x121, 0x2c100800},
    {0x80000008, 0, 0x302e, 0x100d000},
};

static const struct leaf sapphire_rapids[] = {
    {0, 0, 0x1f, 0x756e6547, 0x6c65746e, 0x49656e69},
    {1, 0, 0x806f8, 0x2a800800, 0x76fa3223, 0x0f8bfbff},
    {4, 0, 0xfc004121, 0x2c0003f, 0x3f},
    {4, 1, 0xfc004122, 0x1c0003f, 0x3f},
    {4, 2, 0xfc004143, 0x3c0003f, 0x7ff},
    {4, 3, 0xfc1fc163, 0x380003f, 0x1bfff, 4},
    {4, 4},
    {7, 0, 2, 0xf1bf27eb, 0x1b415f4e, 0xafc14410},
    {7, 1, 0x30},
    {0xb, 0, 0, 0, 0, 42},
    {0xd, 0, 0x602e7, 0x2b00, 0x2b00},
    {0xd, 9, 8, 0xa80},
    {0xd, 17, 0x40, 0xac0, 2},
    {0xd, 18, 0x2000, 0xb00, 6},
    {0x1d, 0, 1},
    {0x1d, 1, 0x4002000, 0x80040, 0x10},
    {0x1e, 0, 0, 0x4010},
    {0x1f, 0, 0, 0, 0, 42},
    {0x80000001, 0, 0, 0, 0x121, 0x2c100800},
    {0x80000008, 0, 0x392e, 0x100d200},
};

static const struct leaf granite_rapids[] = {
    {0, 0, 0x24, 0x756e6547, 0x6c65746e, 0x49656e69},
    {1, 0, 0xa06d1, 0x2aff0800, 0x76fa3227, 0x0fabfbff},
    {4, 0, 0xfc004121, 0x2c0003f, 0x3f},
    {4, 1, 0xfc004122, 0x3c0003f, 0x3f},
    {4, 2, 0xfc004143, 0x3c0003f, 0x7ff},
    {4, 3, 0xfc3fc163, 0x3c0003f, 0x77fff, 4},
    {4, 4},
    {7, 0, 2, 0xf1bf27eb, 0x1b415fce, 0xbfd14410},
    {7, 1, 0x201c30, 0, 0, 0x84000},
    {0xb, 0, 0, 0, 0, 42},
    {0xd, 0, 0x602e7, 0x2b00, 0x2b00},
    {0xd, 9, 8, 0xa80},
    {0xd, 17, 0x40, 0xac0, 2},
    {0xd, 18, 0x2000, 0xb00, 6},
    {0x1d, 0, 1},
    {0x1e, 0, 0, 0x4010},
    {0x1f, 0, 0, 0, 0, 42},
    {0x80000001, 0, 0, 0, 0x121, 0x2c100800},
    {0x80000008, 0, 0x343934, 0x4100d200},
};

static const struct leaf milan[] = {
    {0, 0, 0x10, 0x68747541, 0x444d4163, 0x69746e65},
    {1, 0, 0xa00f11, 0x2a600800, 0x76fa3203, 0x078bfbff},
    {4, 0},
    {7, 0, 0, 0x219c05ab, 0x40060c, 0x8c000000},
    {0xb, 0, 0, 0, 0, 42},
    {0xd, 0, 0x207, 0x988, 0x988},
    {0x80000001, 0, 0xa00f11, 0x40000000, 0xc003f7, 0x2fd3fbff},
    {0x80000008, 0, 0x3030, 0x302d205, 0x705f},
    {0x8000001d, 0, 0x4121, 0x1c0003f, 0x3f},
    {0x8000001d, 1, 0x4122, 0x1c0003f, 0x3f},
    {0x8000001d, 2, 0x4143, 0x1c0003f, 0x3ff, 2},
    {0x8000001d, 3, 0x3c163, 0x3c0003f, 0x7fff, 1},
    {0x8000001d, 4},
    {0x8000001e, 0, 42, 0x115, 0x100},
};

static const struct processor processors[] = {
    {cascade_lake, COUNT_OF(cascade_lake)},
    {sapphire_rapids, COUNT_OF(sapphire_rapids)},
    {granite_rapids, COUNT_OF(granite_rapids)},
    {milan, COUNT_OF(milan)},
};
static const struct processor *const with_amx[] = {&processors[1], &processors[2]};

static struct kvm_cpuid2 *table_of(const struct processor *processor)
{
    struct kvm_cpuid2 *table =
        calloc(1, sizeof *table + (processor->count + CPUID_ADDED_LEAVES) * sizeof *table->entries);

    assert_non_null(table);
    for (const struct leaf *leaf = processor->leaves; table && table->nent < processor->count;
         leaf++)
        table->entries[table->nent++] = (struct kvm_cpuid_entry2){
            leaf->function, leaf->index, 0, leaf->eax, leaf->ebx, leaf->ecx, leaf->edx};
    return table;
}

/* A leaf that is not listed reads as zeros. */
static struct kvm_cpuid_entry2 *at(struct kvm_cpuid2 *table, uint32_t function, uint32_t index)
{
    static struct kvm_cpuid_entry2 none;

    for (uint32_t i = 0; i < table->nent; i++)
        if (table->entries[i].function == function && table->entries[i].index == index)
            return &table->entries[i];
    return &none;
}

TEST(half_of_the_amx_state_is_never_offered)
{
    for (size_t i = 0; i < COUNT_OF(with_amx); i++) {
        AUTO_FREE struct kvm_cpuid2 *table = table_of(with_amx[i]);
        uint32_t features = at(table, 7, 0)->edx;

        /* As Linux 6.1 lists it for a process without leave to use the tiles' data. */
        at(table, 0xd, 0)->eax = 0x202e7;
        *at(table, 0xd, 18) = (struct kvm_cpuid_entry2){0xd, 18};
        cpuid_adapt(table, (struct cpuid_place){0, 1, true});

        assert_int_equal(at(table, 0xd, 0)->eax, 0x2e7);
        assert_int_equal(at(table, 0xd, 17)->eax, 0);
        assert_int_equal(at(table, 0xd, 9)->eax, 8);
        assert_int_equal(at(table, 7, 0)->edx, features - 0x3400000);
        assert_int_equal(at(table, 7, 1)->eax & 0x200030, 0x30);
        assert_int_equal(at(table, 0x1d, 0)->eax | at(table, 0x1e, 0)->ebx, 0);
    }
}

TEST(whole_amx_state_and_all_other_state_is_kept)
{
    for (size_t i = 0; i < COUNT_OF(processors); i++) {
        AUTO_FREE struct kvm_cpuid2 *host = table_of(&processors[i]);
        AUTO_FREE struct kvm_cpuid2 *table = table_of(&processors[i]);

        cpuid_adapt(table, (struct cpuid_place){0, 1, true});
        for (uint32_t index = 0; index < 20; index++) {
            assert_memory_equal(at(table, 0xd, index), at(host, 0xd, index), sizeof *host->entries);
            assert_memory_equal(at(table, 7, index), at(host, 7, index), sizeof *host->entries);
        }
    }
}

static void check_topology(struct kvm_cpuid2 *table, uint32_t function, struct cpuid_place place)
{
    const struct kvm_cpuid_entry2 *threads = at(table, function, 0);
    const struct kvm_cpuid_entry2 *cores = at(table, function, 1);

    assert_true(threads->eax == 0 && threads->ebx == 1 && threads->ecx == 0x100);
    assert_true(cores->ebx == place.cpu_count && cores->ecx == 0x201);
    assert_true(threads->edx == place.id && cores->edx == place.id);
    assert_true(threads->flags & cores->flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
    assert_int_equal(place.id >> cores->eax, 0); /* its package */
    assert_int_equal(at(table, function, 2)->ebx, 0);
}

static void check_core(const struct processor *processor, struct cpuid_place place)
{
    AUTO_FREE struct kvm_cpuid2 *table = table_of(processor);
    bool is_amd = processor->leaves == milan;
    uint32_t caches = is_amd ? 0x8000001d : 4;

    cpuid_adapt(table, place);
    check_topology(table, 0xb, place);
    if (at(table, 0, 0)->eax >= 0x1f)
        check_topology(table, 0x1f, place);
    assert_int_equal(at(table, 1, 0)->ebx >> 24, place.id);
    assert_in_range(at(table, 1, 0)->ebx >> 16 & 0xff, place.cpu_count, 2 * place.cpu_count - 1);
    assert_int_equal(at(table, 1, 0)->edx >> 28 & 1, place.cpu_count > 1);
    assert_int_equal(at(table, 1, 0)->ecx & 0x81000020, 0x81000000); /* no VMX */
    assert_int_equal(at(table, 0x80000001, 0)->ecx & 4, 0);          /* no SVM */
    for (uint32_t index = 0; index < 4; index++) {
        uint32_t cache = at(table, caches, index)->eax;

        assert_int_equal(cache >> 14 & 0xfff, index == 3 ? place.cpu_count - 1 : 0);
        assert_int_equal(cache >> 26, is_amd ? 0 : place.cpu_count - 1);
    }
    assert_int_equal(at(table, caches, 4)->eax, 0);
    if (is_amd) {
        assert_int_equal(at(table, 0x80000008, 0)->ecx & 0xff, place.cpu_count - 1);
        assert_int_equal(place.id >> (at(table, 0x80000008, 0)->ecx >> 12), 0);
        assert_int_equal(at(table, 0x8000001e, 0)->eax, place.id);
        assert_int_equal(at(table, 0x8000001e, 0)->ebx, place.id);
        assert_int_equal(at(table, 0x8000001e, 0)->ecx, 0);
    }
}

TEST(all_cpus_are_cores_of_one_package)
{
    for (size_t i = 0; i < COUNT_OF(processors); i++)
        for (unsigned count = 1; count <= 64; count++)
            for (unsigned id = 0; id < count; id++)
                check_core(&processors[i], (struct cpuid_place){id, count, true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_of_the_amx_state_is_never_offered),
        cmocka_unit_test(whole_amx_state_and_all_other_state_is_kept),
        cmocka_unit_test(all_cpus_are_cores_of_one_package),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
