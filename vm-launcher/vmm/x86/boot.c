#include "vm-launcher/vmm/x86/boot.h"

#include <elf.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/cursor.h"

enum {
    COMMAND_LINE_ADDRESS = 0x20000,
    BASE_MEMORY_END = 0x9fc00,
    EXTENDED_MEMORY_START = 0x100000,
    PAGE_SIZE = 4096,
    NOTE_PVH_ENTRY = 18,
    PVH_MAGIC = 0x336ec578,
    RANGE_RAM = 1,
};

/* As Xen's start_info.h lays them out. */
struct pvh_start {
    uint32_t magic, version, flags, module_count;
    uint64_t modules_address, command_line_address, rsdp_address, ranges_address;
    uint32_t range_count, reserved;
    struct {
        uint64_t address, size, command_line_address, reserved;
    } initrd;
    struct {
        uint64_t address, size;
        uint32_t type, reserved;
    } ranges[3];
};

static bool read_at(int fd, void *to, uint64_t len, uint64_t offset)
{
    return to && pread(fd, to, len, (off_t)offset) == (ssize_t)len;
}

static void find_entry(int kernel, const Elf64_Phdr *segment, uint32_t *entry)
{
    char bytes[PAGE_SIZE];
    size_t len = segment->p_filesz < sizeof bytes ? segment->p_filesz : sizeof bytes;
    struct cursor in =
        cursor_over(span_bytes(bytes, read_at(kernel, bytes, len, segment->p_offset) ? len : 0));

    while (in.rest.len) {
        Elf64_Nhdr note;

        cursor_copy(&in, &note, sizeof note);

        struct span name = cursor_take(&in, (note.n_namesz + 3UL) & ~3UL);
        struct cursor value = cursor_over(cursor_take(&in, (note.n_descsz + 3UL) & ~3UL));

        if (note.n_type == NOTE_PVH_ENTRY && span_equal(name, SPAN("Xen\0")))
            cursor_copy(&value, entry, sizeof *entry);
    }
}

/* Returns where the kernel ends, or 0. */
static uint64_t load_kernel(const struct guest_memory *memory, int kernel, uint32_t *entry)
{
    Elf64_Ehdr header;
    uint64_t end = 0;

    if (!read_at(kernel, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;

        if (!read_at(kernel, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
            return 0;
        if (segment.p_type == PT_NOTE)
            find_entry(kernel, &segment, entry);
        if (segment.p_type != PT_LOAD)
            continue;
        if (!read_at(kernel, memory_at(memory, segment.p_paddr, segment.p_filesz), segment.p_filesz,
                     segment.p_offset))
            return 0;
        end = segment.p_paddr + segment.p_memsz > end ? segment.p_paddr + segment.p_memsz : end;
    }
    return end;
}

struct result boot_load(const struct guest_memory *memory, int kernel, int initrd,
                        const char *command_line, uint32_t *entry, struct error *err)
{
    uint64_t low_size = memory_low_size(memory);
    struct stat status;

    *entry = 0;

    uint64_t kernel_end = load_kernel(memory, kernel, entry);

    if (kernel_end == 0 || *entry == 0 || fstat(initrd, &status) < 0)
        return error_set(
            err, "cannot load the guest's kernel; remove keyweir's cache to build it again");

    uint64_t initrd_size = (uint64_t)status.st_size;
    uint64_t initrd_address = (low_size - initrd_size) / PAGE_SIZE * PAGE_SIZE;

    if (kernel_end + initrd_size + PAGE_SIZE > low_size ||
        !read_at(initrd, memory_at(memory, initrd_address, initrd_size), initrd_size, 0))
        return error_set(err, "the guest's kernel does not fit; raise 'memory'");

    const struct pvh_start start = {
        .magic = PVH_MAGIC,
        .version = 1,
        .module_count = 1,
        .modules_address = BOOT_START_INFO + offsetof(struct pvh_start, initrd),
        .command_line_address = COMMAND_LINE_ADDRESS,
        .ranges_address = BOOT_START_INFO + offsetof(struct pvh_start, ranges),
        .range_count = memory->size > low_size ? 3 : 2,
        .initrd = {.address = initrd_address, .size = initrd_size},
        .ranges = {{.address = 0, .size = BASE_MEMORY_END, .type = RANGE_RAM},
                   {.address = EXTENDED_MEMORY_START,
                    .size = low_size - EXTENDED_MEMORY_START,
                    .type = RANGE_RAM},
                   {.address = MEMORY_HOLE_END,
                    .size = memory->size - low_size,
                    .type = RANGE_RAM}},
    };

    memcpy(memory->bytes + BOOT_START_INFO, &start, sizeof start);
    memcpy(memory->bytes + COMMAND_LINE_ADDRESS, command_line, strlen(command_line) + 1);
    return RESULT_OK;
}
