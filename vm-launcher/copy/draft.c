/* Makes drafts, and removes a named one when a signal ends the process. */
#include "vm-launcher/copy/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/descriptor_path.h"
#include "base/result.h"

static const struct draft *volatile named_draft;

static void remove_and_die(int number)
{
    if (named_draft)
        unlinkat(named_draft->folder, named_draft->name, 0);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
    static bool are_caught;

    for (size_t i = 0; !are_caught && i < COUNT_OF(fatal); i++) {
        struct sigaction old;

        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            signal(fatal[i], remove_and_die);
    }
    are_caught = true;
}

/* `make` creates an entry with the draft's name. A name that is taken is skipped. That can happen
 * because processes in different guests have the same IDs. */
static bool take_name(struct draft *draft, bool (*make)(struct draft *, const void *),
                      const void *argument)
{
    sigset_t all;
    sigset_t before;
    bool is_made = false;

    catch_signals();
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    errno = EEXIST;
    for (unsigned i = 0; !is_made && errno == EEXIST; i++) {
        snprintf(draft->name, sizeof draft->name, ".keyweir-cp-%d-%u", getpid(), i);
        is_made = make(draft, argument);
    }
    named_draft = is_made ? draft : NULL;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_made;
}

static bool make_file(struct draft *draft, const void *mode)
{
    draft->fd = openat(draft->folder, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                       *(const mode_t *)mode);
    return draft->fd >= 0;
}

static bool make_link(struct draft *draft, const void *target)
{
    return symlinkat(target, draft->folder, draft->name) == 0;
}

static bool name_open_file(struct draft *draft, const void *unused)
{
    (void)unused;
    return linkat(AT_FDCWD, descriptor_path_of(draft->fd).text, draft->folder, draft->name,
                  AT_SYMLINK_FOLLOW) == 0;
}

bool draft_open_file(struct draft *draft, mode_t mode)
{
    draft->fd = openat(draft->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    return draft->fd >= 0 || take_name(draft, make_file, &mode);
}

bool draft_make_link(struct draft *draft, const char *target)
{
    return take_name(draft, make_link, target);
}

bool draft_publish(struct draft *draft, const char *name)
{
    if ((!named_draft && !take_name(draft, name_open_file, NULL)) ||
        renameat(draft->folder, draft->name, draft->folder, name) < 0)
        return false;
    named_draft = NULL;
    return true;
}

void draft_close(struct draft *draft)
{
    fd_close(&draft->fd);
    if (named_draft)
        unlinkat(draft->folder, draft->name, 0);
    named_draft = NULL;
}
