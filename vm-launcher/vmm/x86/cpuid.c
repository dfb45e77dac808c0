/* The fields are those of Intel's manual, volume 2A, and of AMD's, volume 3, appendix E. */
#include "vm-launcher/vmm/x86/cpuid.h"

#include <stddef.h>
#include <stdint.h>

#define BIT(number) (1U << (number))
#define TILE_STATE (BIT(17) /* configuration */ | BIT(18) /* data */)

#define LEAF_EXTENDED_FEATURES 0x80000001U
#define LEAF_AMD_SIZES 0x80000008U
#define LEAF_AMD_CACHES 0x8000001dU
#define LEAF_AMD_TOPOLOGY 0x8000001eU

enum {
    LEAF_HIGHEST = 0,
    LEAF_FEATURES = 1,
    LEAF_CACHES = 4,
    LEAF_MORE_FEATURES = 7,
    LEAF_COUNTERS = 0xa,
    LEAF_TOPOLOGY = 0xb,
    LEAF_STATE = 0xd,
    LEAF_TILES = 0x1d,
    LEAF_TILE_MULTIPLIER = 0x1e,
    LEAF_TOPOLOGY_2 = 0x1f,
};

enum {
    LEVEL_THREAD = 1,
    LEVEL_CORE = 2,
    SHARED_CACHE_LEVEL = 3,
};

static struct kvm_cpuid_entry2 *find(struct kvm_cpuid2 *table, uint32_t function)
{
    for (uint32_t i = 0; i < table->nent; i++)
        if (table->entries[i].function == function && table->entries[i].index == 0)
            return &table->entries[i];
    return NULL;
}

/* How many bits of an APIC ID tell the cores apart. */
static unsigned core_bits(struct cpuid_position place)
{
    unsigned bits = 0;

    while (BIT(bits) < place.cpu_count)
        bits++;
    return bits;
}

/* Hosts from Linux 5.17 to 6.3 offer AMX's configuration without its data, unless the process has
 * permission to use the data. A guest that enables one without the other faults, and panics. */
static void remove_amx(struct kvm_cpuid_entry2 *leaf)
{
    if (leaf->function == LEAF_STATE && leaf->index == 0) {
        leaf->eax &= ~TILE_STATE;
    } else if (leaf->function == LEAF_MORE_FEATURES && leaf->index == 0) {
        leaf->edx &= ~(BIT(22) /* BF16 */ | BIT(24) /* tiles */ | BIT(25) /* INT8 */);
    } else if (leaf->function == LEAF_MORE_FEATURES && leaf->index == 1) {
        leaf->eax &= ~BIT(21); /* FP16 */
        leaf->edx &= ~BIT(8);  /* complex numbers */
    } else if (leaf->function == LEAF_TILES || leaf->function == LEAF_TILE_MULTIPLIER ||
               (leaf->function == LEAF_STATE && leaf->index < 32 &&
                BIT(leaf->index) & TILE_STATE)) {
        leaf->eax = leaf->ebx = leaf->ecx = leaf->edx = 0;
    }
}

static void describe_cache(struct kvm_cpuid_entry2 *leaf, struct cpuid_position place)
{
    bool exists = leaf->eax & 0x1f;
    bool is_shared = (leaf->eax >> 5 & 7) >= SHARED_CACHE_LEVEL;

    leaf->eax &= 0x3fff;
    if (exists && is_shared)
        leaf->eax |= (place.cpu_count - 1) << 14;
    if (exists && leaf->function == LEAF_CACHES)
        leaf->eax |= (place.cpu_count - 1) << 26;
}

/* Hides nested virtualisation, the performance counters, and the instructions that make a CPU
 * wait. */
static void adapt_leaf(struct kvm_cpuid_entry2 *leaf, struct cpuid_position place)
{
    switch (leaf->function) {
    case LEAF_FEATURES:
        leaf->ebx = (leaf->ebx & 0xffff) | BIT(core_bits(place)) << 16 | place.id << 24;
        leaf->ecx &= ~(BIT(5) /* VMX */ | BIT(15) /* counters' capabilities */);
        leaf->ecx |= BIT(31) /* hypervisor */ | (place.has_deadline_timer ? BIT(24) : 0);
        leaf->edx &= ~BIT(28); /* whether the count in ebx holds */
        leaf->edx |= place.cpu_count > 1 ? BIT(28) : 0;
        break;
    case LEAF_CACHES:
    case LEAF_AMD_CACHES:
        describe_cache(leaf, place);
        break;
    case LEAF_MORE_FEATURES:
        leaf->ecx &= leaf->index == 0 ? ~BIT(5) /* UMWAIT */ : UINT32_MAX;
        break;
    case LEAF_COUNTERS:
        leaf->eax = leaf->ebx = leaf->ecx = leaf->edx = 0;
        break;
    case LEAF_EXTENDED_FEATURES:
        leaf->ecx &= ~BIT(2); /* SVM */
        break;
    case LEAF_AMD_SIZES:
        leaf->ecx =
            core_bits(place) << 12 | (place.cpu_count - 1); /* Intel's CPUs leave it unused */
        break;
    case LEAF_AMD_TOPOLOGY:
        leaf->eax = leaf->ebx = place.id;
        leaf->ecx = leaf->edx = 0;
        break;
    default:
        break;
    }
}

/* Older hosts report their own topology here, and newer ones report none. */
static void replace_topology(struct kvm_cpuid2 *table, uint32_t function,
                             struct cpuid_position place)
{
    const struct kvm_cpuid_entry2 *highest = find(table, LEAF_HIGHEST);
    uint32_t kept = 0;

    if (!highest || highest->eax < function)
        return;
    for (uint32_t i = 0; i < table->nent; i++)
        if (table->entries[i].function != function)
            table->entries[kept++] = table->entries[i];
    table->entries[kept++] = (struct kvm_cpuid_entry2){.function = function,
                                                       .index = 0,
                                                       .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
                                                       .eax = 0,
                                                       .ebx = 1,
                                                       .ecx = LEVEL_THREAD << 8,
                                                       .edx = place.id};
    table->entries[kept++] = (struct kvm_cpuid_entry2){.function = function,
                                                       .index = 1,
                                                       .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
                                                       .eax = core_bits(place),
                                                       .ebx = place.cpu_count,
                                                       .ecx = LEVEL_CORE << 8 | 1,
                                                       .edx = place.id};
    table->nent = kept;
}

void cpuid_adapt(struct kvm_cpuid2 *table, struct cpuid_position place)
{
    const struct kvm_cpuid_entry2 *state = find(table, LEAF_STATE);
    struct kvm_cpuid_entry2 *extended = find(table, LEAF_EXTENDED_FEATURES);
    bool has_amx = state && (state->eax & TILE_STATE) == TILE_STATE;

    for (uint32_t i = 0; i < table->nent; i++) {
        adapt_leaf(&table->entries[i], place);
        if (!has_amx)
            remove_amx(&table->entries[i]);
    }
    /* This bit promises both of those leaves. */
    if (extended && !(find(table, LEAF_AMD_CACHES) && find(table, LEAF_AMD_TOPOLOGY)))
        extended->ecx &= ~BIT(22);
    replace_topology(table, LEAF_TOPOLOGY, place);
    replace_topology(table, LEAF_TOPOLOGY_2, place);
}
