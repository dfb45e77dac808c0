/* Sends one request through io_uring, and prints the number that comes back with it. */
#include <linux/io_uring.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    struct io_uring_params params = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &params);
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

    if (queues == MAP_FAILED || request == MAP_FAILED) {
        perror("io_uring");
        return 1;
    }
    *request = (struct io_uring_sqe){.opcode = IORING_OP_NOP, .user_data = 42};
    *(unsigned *)(queues + params.sq_off.tail) = 1;
    if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
        return 1;
    printf("%llu\n", ((struct io_uring_cqe *)(queues + params.cq_off.cqes))->user_data);
    return 0;
}
