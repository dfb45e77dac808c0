/* Preloaded into keyweir's processes: shifts their clocks and refuses their allocations or calls,
 * as a file that the test has mapped too says. interference.py has the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <linux/kvm.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    STACK_DEPTH = 32,
    PLACE_DEPTH_MAX = 8,
    PLACES_MAX = 1 << 16,
};

struct plan {
    int64_t wall_shift_s;
    int64_t sleep_s;
    uint64_t new_places; /* how many more to refuse, each at a place where none was refused yet */
    uint64_t place_depth;
    uint64_t skip_first; /* new_places spares this many allocations at the start of a process */
    uint64_t last_index; /* how many allocations the process had made when new_places refused one */
    uint64_t one_in;
    uint64_t random;
    uint64_t refused;
    uint64_t failing_ioctl;
    uint64_t ioctl_errno;
    uint64_t ioctl_failures;
    uint64_t msr_index;
    uint64_t msr_value;
    uint64_t last_place[PLACE_DEPTH_MAX];
    uint64_t places[PLACES_MAX];
};

static struct plan *plan;
static uintptr_t program_start;
static uintptr_t program_size;
static uint64_t allocation_count;

/* What the caller would have got without this library. */
#define NEXT(function)                 \
    static __typeof__(function) *next; \
    if (!next)                         \
    *(void **)&next = dlsym(RTLD_NEXT, #function)

static int note_program(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    program_start = object->dlpi_addr;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_LOAD)
            program_size = object->dlpi_phdr[i].p_vaddr + object->dlpi_phdr[i].p_memsz;
    return 1; /* the program comes first */
}

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("LAB_PLAN");
    int fd = path ? open(path, O_RDWR) : -1;
    void *mapped = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    unsetenv("LAB_PLAN");
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(note_program, NULL);
    backtrace(&(void *){NULL}, 1); /* loads the unwinder, while files can still be opened */
    plan = mapped;
}

/* A place is the innermost calls in keyweir's own code that led here. */
static bool is_new_place(void)
{
    void *stack[STACK_DEPTH];
    int depth = backtrace(stack, STACK_DEPTH);
    uint64_t place[PLACE_DEPTH_MAX] = {0};
    uint64_t hash = 1;

    for (int i = 0, found = 0; i < depth && found < (int)plan->place_depth; i++) {
        uint64_t offset = (uintptr_t)stack[i] - program_start;

        if (offset < program_size)
            hash = hash * 0x100000001b3 + (place[found++] = offset);
    }

    size_t slot = hash % PLACES_MAX;

    for (; plan->places[slot]; slot = (slot + 1) % PLACES_MAX)
        if (plan->places[slot] == hash)
            return false;
    plan->places[slot] = hash;
    for (size_t i = 0; i < PLACE_DEPTH_MAX; i++)
        plan->last_place[i] = place[i];
    return true;
}

static bool is_unlucky(uint64_t one_in)
{
    plan->random = plan->random * 6364136223846793005 + 1442695040888963407;
    return one_in && (plan->random >> 33) % one_in == 0;
}

static bool refuses(void)
{
    if (!plan)
        return false;

    uint64_t left = plan->new_places;

    if (++allocation_count > plan->skip_first && left && is_new_place()) {
        plan->last_index = allocation_count;
        /* The test may set the count to 0 meanwhile, and a plain decrement would then wrap. */
        __sync_bool_compare_and_swap(&plan->new_places, left, left - 1);
    } else if (!is_unlucky(plan->one_in)) {
        return false;
    }
    plan->refused++;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    NEXT(malloc);
    return refuses() ? NULL : next(size);
}

void *calloc(size_t nmemb, size_t size)
{
    NEXT(calloc);
    return refuses() ? NULL : next(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    NEXT(realloc);
    return size && refuses() ? NULL : next(ptr, size);
}

static void read_msr(int cpu)
{
    struct kvm_msrs *msrs = calloc(1, sizeof *msrs + sizeof *msrs->entries);

    if (!msrs)
        abort();
    msrs->nmsrs = 1;
    msrs->entries[0].index = (uint32_t)plan->msr_index;
    if (syscall(SYS_ioctl, cpu, KVM_GET_MSRS, msrs) == 1)
        plan->msr_value = msrs->entries[0].data;
    free(msrs);
}

int ioctl(int fd, unsigned long request, ...)
{
    NEXT(ioctl);
    va_list arguments;

    va_start(arguments, request);

    void *argument = va_arg(arguments, void *);

    va_end(arguments);
    if (plan && plan->ioctl_failures && request == plan->failing_ioctl) {
        plan->ioctl_failures--;
        errno = (int)plan->ioctl_errno;
        return -1;
    }
    if (plan && plan->msr_index && request == KVM_SET_REGS)
        read_msr(fd);
    return next(fd, request, argument);
}

/* sleep_s acts like a suspend, which the monotonic clock does not count. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    NEXT(clock_gettime);

    int status = next(clock_id, tp);

    if (plan && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE))
        tp->tv_sec += plan->wall_shift_s + plan->sleep_s;
    if (plan && clock_id == CLOCK_BOOTTIME)
        tp->tv_sec += plan->sleep_s;
    return status;
}

int gettimeofday(struct timeval *tv, void *tz)
{
    struct timespec now;
    int status = clock_gettime(CLOCK_REALTIME, &now);

    (void)tz;
    *tv = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return status;
}

time_t time(time_t *timer)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}
