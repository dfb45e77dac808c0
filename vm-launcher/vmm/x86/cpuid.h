/* The answers that a guest's CPUs give to the CPUID instruction. */
#pragma once

#include <linux/kvm.h>
#include <stdbool.h>

enum {
    CPUID_LEAVES_MAX = 256,
    /* Room that cpuid_adapt() needs beyond KVM's own leaves. */
    CPUID_ADDED_LEAVES = 4,
};

struct cpuid_position {
    unsigned id;
    unsigned cpu_count;
    bool has_deadline_timer;
};

/* Turns the table that KVM supports into that of one core, in a package that has all the CPUs. */
void cpuid_adapt(struct kvm_cpuid2 *table, struct cpuid_position place);
