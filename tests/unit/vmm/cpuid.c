/* The features, caches and state sizes of these processors are those that the Firecracker project
 * recorded under KVM (tests/data/cpu_template_helper in firecracker-microvm/firecracker). The
 * topology in them is set to a large host's, as KVM passes it on, and VMX or SVM is on. */
#include "vm-launcher/vmm/x86/cpuid.h"

#include "base/cleanup.h"
#include "tests/unit/unit.h"

struct recorded_leaf {
    uint32_t function, index, eax, ebx, ecx, edx;
};

struct recorded_processor {
    const struct recorded_leaf *leaves;
    size_t count;
};

static const struct recorded_leaf cascade_lake[] = {
    {.function = 0,
     .index = 0,
     .eax = 0x16,
     .ebx = 0x756e6547,
     .ecx = 0x6c65746e,
     .edx = 0x49656e69},
    {.function = 1,
     .index = 0,
     .eax = 0x50657,
     .ebx = 0x2a400800,
     .ecx = 0x76fa3223,
     .edx = 0x0f8bfbff},
    {.function = 4, .index = 0, .eax = 0x7c004121, .ebx = 0x1c0003f, .ecx = 0x3f},
    {.function = 4, .index = 1, .eax = 0x7c004122, .ebx = 0x1c0003f, .ecx = 0x3f},
    {.function = 4, .index = 2, .eax = 0x7c004143, .ebx = 0x3c0003f, .ecx = 0x3ff},
    {.function = 4, .index = 3, .eax = 0x7c0fc163, .ebx = 0x280003f, .ecx = 0xcfff, .edx = 5},
    {.function = 4, .index = 4},
    {.function = 7, .index = 0, .eax = 0, .ebx = 0xd19f67eb, .ecx = 0x80c, .edx = 0xac000400},
    {.function = 0xb, .index = 0, .eax = 1, .ebx = 2, .ecx = 0x100, .edx = 42},
    {.function = 0xb, .index = 1, .eax = 6, .ebx = 48, .ecx = 0x201, .edx = 42},
    {.function = 0xb, .index = 2, .eax = 0, .ebx = 0, .ecx = 2, .edx = 42},
    {.function = 0xd, .index = 0, .eax = 0x2ff, .ebx = 0xa88, .ecx = 0xa88},
    {.function = 0x80000001, .index = 0, .eax = 0, .ebx = 0, .ecx = 0x121, .edx = 0x2c100800},
    {.function = 0x80000008, .index = 0, .eax = 0x302e, .ebx = 0x100d000},
};

static const struct recorded_leaf sapphire_rapids[] = {
    {.function = 0,
     .index = 0,
     .eax = 0x1f,
     .ebx = 0x756e6547,
     .ecx = 0x6c65746e,
     .edx = 0x49656e69},
    {.function = 1,
     .index = 0,
     .eax = 0x806f8,
     .ebx = 0x2a800800,
     .ecx = 0x76fa3223,
     .edx = 0x0f8bfbff},
    {.function = 4, .index = 0, .eax = 0xfc004121, .ebx = 0x2c0003f, .ecx = 0x3f},
    {.function = 4, .index = 1, .eax = 0xfc004122, .ebx = 0x1c0003f, .ecx = 0x3f},
    {.function = 4, .index = 2, .eax = 0xfc004143, .ebx = 0x3c0003f, .ecx = 0x7ff},
    {.function = 4, .index = 3, .eax = 0xfc1fc163, .ebx = 0x380003f, .ecx = 0x1bfff, .edx = 4},
    {.function = 4, .index = 4},
    {.function = 7, .index = 0, .eax = 2, .ebx = 0xf1bf27eb, .ecx = 0x1b415f4e, .edx = 0xafc14410},
    {.function = 7, .index = 1, .eax = 0x30},
    {.function = 0xb, .index = 0, .eax = 0, .ebx = 0, .ecx = 0, .edx = 42},
    {.function = 0xd, .index = 0, .eax = 0x602e7, .ebx = 0x2b00, .ecx = 0x2b00},
    {.function = 0xd, .index = 9, .eax = 8, .ebx = 0xa80},
    {.function = 0xd, .index = 17, .eax = 0x40, .ebx = 0xac0, .ecx = 2},
    {.function = 0xd, .index = 18, .eax = 0x2000, .ebx = 0xb00, .ecx = 6},
    {.function = 0x1d, .index = 0, .eax = 1},
    {.function = 0x1d, .index = 1, .eax = 0x4002000, .ebx = 0x80040, .ecx = 0x10},
    {.function = 0x1e, .index = 0, .eax = 0, .ebx = 0x4010},
    {.function = 0x1f, .index = 0, .eax = 0, .ebx = 0, .ecx = 0, .edx = 42},
    {.function = 0x80000001, .index = 0, .eax = 0, .ebx = 0, .ecx = 0x121, .edx = 0x2c100800},
    {.function = 0x80000008, .index = 0, .eax = 0x392e, .ebx = 0x100d200},
};

static const struct recorded_leaf granite_rapids[] = {
    {.function = 0,
     .index = 0,
     .eax = 0x24,
     .ebx = 0x756e6547,
     .ecx = 0x6c65746e,
     .edx = 0x49656e69},
    {.function = 1,
     .index = 0,
     .eax = 0xa06d1,
     .ebx = 0x2aff0800,
     .ecx = 0x76fa3227,
     .edx = 0x0fabfbff},
    {.function = 4, .index = 0, .eax = 0xfc004121, .ebx = 0x2c0003f, .ecx = 0x3f},
    {.function = 4, .index = 1, .eax = 0xfc004122, .ebx = 0x3c0003f, .ecx = 0x3f},
    {.function = 4, .index = 2, .eax = 0xfc004143, .ebx = 0x3c0003f, .ecx = 0x7ff},
    {.function = 4, .index = 3, .eax = 0xfc3fc163, .ebx = 0x3c0003f, .ecx = 0x77fff, .edx = 4},
    {.function = 4, .index = 4},
    {.function = 7, .index = 0, .eax = 2, .ebx = 0xf1bf27eb, .ecx = 0x1b415fce, .edx = 0xbfd14410},
    {.function = 7, .index = 1, .eax = 0x201c30, .ebx = 0, .ecx = 0, .edx = 0x84000},
    {.function = 0xb, .index = 0, .eax = 0, .ebx = 0, .ecx = 0, .edx = 42},
    {.function = 0xd, .index = 0, .eax = 0x602e7, .ebx = 0x2b00, .ecx = 0x2b00},
    {.function = 0xd, .index = 9, .eax = 8, .ebx = 0xa80},
    {.function = 0xd, .index = 17, .eax = 0x40, .ebx = 0xac0, .ecx = 2},
    {.function = 0xd, .index = 18, .eax = 0x2000, .ebx = 0xb00, .ecx = 6},
    {.function = 0x1d, .index = 0, .eax = 1},
    {.function = 0x1e, .index = 0, .eax = 0, .ebx = 0x4010},
    {.function = 0x1f, .index = 0, .eax = 0, .ebx = 0, .ecx = 0, .edx = 42},
    {.function = 0x80000001, .index = 0, .eax = 0, .ebx = 0, .ecx = 0x121, .edx = 0x2c100800},
    {.function = 0x80000008, .index = 0, .eax = 0x343934, .ebx = 0x4100d200},
};

static const struct recorded_leaf milan[] = {
    {.function = 0,
     .index = 0,
     .eax = 0x10,
     .ebx = 0x68747541,
     .ecx = 0x444d4163,
     .edx = 0x69746e65},
    {.function = 1,
     .index = 0,
     .eax = 0xa00f11,
     .ebx = 0x2a600800,
     .ecx = 0x76fa3203,
     .edx = 0x078bfbff},
    {.function = 4, .index = 0},
    {.function = 7, .index = 0, .eax = 0, .ebx = 0x219c05ab, .ecx = 0x40060c, .edx = 0x8c000000},
    {.function = 0xb, .index = 0, .eax = 0, .ebx = 0, .ecx = 0, .edx = 42},
    {.function = 0xd, .index = 0, .eax = 0x207, .ebx = 0x988, .ecx = 0x988},
    {.function = 0x80000001,
     .index = 0,
     .eax = 0xa00f11,
     .ebx = 0x40000000,
     .ecx = 0xc003f7,
     .edx = 0x2fd3fbff},
    {.function = 0x80000008, .index = 0, .eax = 0x3030, .ebx = 0x302d205, .ecx = 0x705f},
    {.function = 0x8000001d, .index = 0, .eax = 0x4121, .ebx = 0x1c0003f, .ecx = 0x3f},
    {.function = 0x8000001d, .index = 1, .eax = 0x4122, .ebx = 0x1c0003f, .ecx = 0x3f},
    {.function = 0x8000001d, .index = 2, .eax = 0x4143, .ebx = 0x1c0003f, .ecx = 0x3ff, .edx = 2},
    {.function = 0x8000001d, .index = 3, .eax = 0x3c163, .ebx = 0x3c0003f, .ecx = 0x7fff, .edx = 1},
    {.function = 0x8000001d, .index = 4},
    {.function = 0x8000001e, .index = 0, .eax = 42, .ebx = 0x115, .ecx = 0x100},
};

static const struct recorded_processor processors[] = {
    {.leaves = cascade_lake, .count = COUNT_OF(cascade_lake)},
    {.leaves = sapphire_rapids, .count = COUNT_OF(sapphire_rapids)},
    {.leaves = granite_rapids, .count = COUNT_OF(granite_rapids)},
    {.leaves = milan, .count = COUNT_OF(milan)},
};
static const struct recorded_processor *const with_amx[] = {&processors[1], &processors[2]};

static struct kvm_cpuid2 *table_of(const struct recorded_processor *processor)
{
    struct kvm_cpuid2 *table =
        calloc(1, sizeof *table + (processor->count + CPUID_ADDED_LEAVES) * sizeof *table->entries);

    assert_non_null(table);
    for (const struct recorded_leaf *leaf = processor->leaves;
         table && table->nent < processor->count; leaf++)
        table->entries[table->nent++] = (struct kvm_cpuid_entry2){.function = leaf->function,
                                                                  .index = leaf->index,
                                                                  .flags = 0,
                                                                  .eax = leaf->eax,
                                                                  .ebx = leaf->ebx,
                                                                  .ecx = leaf->ecx,
                                                                  .edx = leaf->edx};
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

        /* Linux 6.1 lists it this way for a process that has no permission to use AMX tile data. */
        at(table, 0xd, 0)->eax = 0x202e7;
        *at(table, 0xd, 18) = (struct kvm_cpuid_entry2){.function = 0xd, .index = 18};
        cpuid_adapt(table,
                    (struct cpuid_position){.id = 0, .cpu_count = 1, .has_deadline_timer = true});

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

        cpuid_adapt(table,
                    (struct cpuid_position){.id = 0, .cpu_count = 1, .has_deadline_timer = true});
        for (uint32_t index = 0; index < 20; index++) {
            assert_memory_equal(at(table, 0xd, index), at(host, 0xd, index), sizeof *host->entries);
            assert_memory_equal(at(table, 7, index), at(host, 7, index), sizeof *host->entries);
        }
    }
}

static void check_topology(struct kvm_cpuid2 *table, uint32_t function, struct cpuid_position place)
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

static void check_core(const struct recorded_processor *processor, struct cpuid_position place)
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
                check_core(&processors[i], (struct cpuid_position){.id = id,
                                                                   .cpu_count = count,
                                                                   .has_deadline_timer = true});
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
