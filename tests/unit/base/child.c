/* Children are real processes here. */
#include "tests/unit/unit.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/child.h"

enum {
    NOT_CALLED = -2
};

static void start(struct child *child, char *script)
{
    struct error err;

    assert_ok(
        child_start(child, &(struct spawn){.argv = (char *[]){"sh", "-c", script, NULL}}, &err));
}

static void note_status(int status, void *context)
{
    *(int *)context = status;
}

static void assert_all_reaped(void)
{
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

TEST(each_watcher_gets_the_end_of_its_own_child)
{
    struct event_base *loop = event_base_new();
    char *const scripts[] = {"exit 3", "exec sleep 600", "exec sleep 600", "exec sleep 600"};
    struct child children[COUNT_OF(scripts)];
    int statuses[] = {NOT_CALLED, NOT_CALLED, NOT_CALLED, NOT_CALLED};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        start(&children[i], scripts[i]);
        assert_ok(child_watch(&children[i], loop, i == 1 ? 10 : CHILD_NO_TIME_LIMIT, note_status,
                              &statuses[i], &err));
    }
    child_signal(&children[2], SIGTERM);
    assert_int_equal(child_kill(&children[3]), EXIT_SIGNAL_BASE + SIGKILL);
    event_base_dispatch(loop);
    assert_int_equal(statuses[0], 3);
    assert_int_equal(statuses[1], CHILD_TIMED_OUT);
    assert_int_equal(statuses[2], EXIT_SIGNAL_BASE + SIGTERM);
    assert_int_equal(statuses[3], NOT_CALLED);
    assert_all_reaped();
    event_base_free(loop);
}

TEST(a_wait_ends_with_the_child_or_at_its_deadline)
{
    struct child child;

    start(&child, "exit 4");
    assert_int_equal(child_wait_at_most(&child, 600 * 1000), 4);
    start(&child, "exec sleep 600");
    assert_int_equal(child_wait_at_most(&child, 10), CHILD_TIMED_OUT);
    assert_false(child_is_running(&child));
    assert_int_equal(child_kill(&child), 0);
    assert_all_reaped();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_watcher_gets_the_end_of_its_own_child),
        cmocka_unit_test(a_wait_ends_with_the_child_or_at_its_deadline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
