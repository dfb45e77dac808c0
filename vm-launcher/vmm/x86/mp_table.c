#include <string.h>

#include "vm-launcher/vmm/x86/boot.h"

#define LOCAL_APIC_ADDRESS 0xfee00000U
#define IO_APIC_ADDRESS 0xfec00000U

enum {
    TABLE_ADDRESS = 0xf0000, /* where the kernel looks for the BIOS's table */
    REVISION = 4,
    APIC_VERSION = 0x14,
    ISA_LINES = 16,
    ENABLED = 1,
    BOOTS = 2,
    EVERY_CPU = 0xff,
};

enum entry_type {
    ENTRY_CPU,
    ENTRY_BUS,
    ENTRY_IO_APIC,
    ENTRY_INTERRUPT,
    ENTRY_LOCAL_INTERRUPT
};

enum interrupt_type {
    INTERRUPT_VECTORED,
    INTERRUPT_NMI,
    INTERRUPT_EXTERNAL = 3
};

struct floating_pointer {
    char signature[4];
    uint32_t table_address;
    uint8_t paragraphs, revision, checksum, features[5];
};

struct table_header {
    char signature[4];
    uint16_t size;
    uint8_t revision, checksum;
    char vendor[8], product[12];
    uint32_t vendor_table;
    uint16_t vendor_table_size, entry_count;
    uint32_t local_apic_address, reserved;
};

struct mp_table {
    char *bytes;
    struct table_header header;
};

static void add_entry(struct mp_table *table, const void *entry, uint16_t size)
{
    memcpy(table->bytes + table->header.size, entry, size);
    table->header.size += size;
    table->header.entry_count++;
}

static uint8_t checksum(const void *bytes, size_t size)
{
    uint8_t sum = 0;

    while (size--)
        sum -= ((const uint8_t *)bytes)[size];
    return sum;
}

void boot_describe_cpus(const struct guest_memory *memory, unsigned cpus)
{
    struct floating_pointer pointer = {.signature = "_MP_",
                                       .table_address = TABLE_ADDRESS + sizeof pointer,
                                       .paragraphs = 1,
                                       .revision = REVISION};
    struct mp_table table = {.bytes = memory->bytes + pointer.table_address,
                             .header = {.signature = "PCMP",
                                        .size = sizeof table.header,
                                        .revision = REVISION,
                                        .checksum = 0,
                                        .vendor = "KEYWEIR ",
                                        .product = "MICROVM     ",
                                        .local_apic_address = LOCAL_APIC_ADDRESS}};
    uint8_t io_apic = (uint8_t)cpus;
    const struct {
        uint8_t type, id, version, flags;
        uint32_t address;
    } io_apic_entry = {.type = ENTRY_IO_APIC,
                       .id = io_apic,
                       .version = APIC_VERSION,
                       .flags = ENABLED,
                       .address = IO_APIC_ADDRESS};

    for (uint8_t id = 0; id < io_apic; id++)
        add_entry(&table,
                  (uint8_t[20]){ENTRY_CPU, id, APIC_VERSION, id ? ENABLED : ENABLED | BOOTS}, 20);
    add_entry(&table, (uint8_t[]){ENTRY_BUS, 0, 'I', 'S', 'A', ' ', ' ', ' '}, 8);
    add_entry(&table, &io_apic_entry, sizeof io_apic_entry);
    /* After the type: two bytes of flags, the bus and its line, the APIC and its pin. */
    for (int line = 0; line < ISA_LINES; line++)
        add_entry(&table,
                  (uint8_t[]){ENTRY_INTERRUPT, INTERRUPT_VECTORED, 0, 0, 0, line, io_apic, line},
                  8);
    add_entry(&table, (uint8_t[]){ENTRY_LOCAL_INTERRUPT, INTERRUPT_EXTERNAL, 0, 0, 0, 0, 0, 0}, 8);
    add_entry(&table, (uint8_t[]){ENTRY_LOCAL_INTERRUPT, INTERRUPT_NMI, 0, 0, 0, 0, EVERY_CPU, 1},
              8);
    memcpy(table.bytes, &table.header, sizeof table.header);
    table.bytes[offsetof(struct table_header, checksum)] =
        (char)checksum(table.bytes, table.header.size);
    pointer.checksum = checksum(&pointer, sizeof pointer);
    memcpy(memory->bytes + TABLE_ADDRESS, &pointer, sizeof pointer);
}
