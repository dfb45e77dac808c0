#include "vm-launcher/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "base/cleanup.h"

DEFINE_OWNED(FILE, fclose)

static FILE *open_text(struct span text)
{
    return text.len ? fmemopen((void *)text.data, text.len, "r") : NULL;
}

/* Root is 0 even in an image that has no list of users. */
static bool as_number(struct span text, uint64_t *number)
{
    return span_to_number(text.len == 0 || span_is(text, "root") ? SPAN("0") : text, INT32_MAX,
                          number);
}

static bool find_user(struct span wanted, struct span passwd, struct arena *arena,
                      struct account *account)
{
    OWNED(fclose) FILE *file = open_text(passwd);
    uint64_t number = 0;
    bool is_number = as_number(wanted, &number);

    *account = (struct account){
        .user = (uid_t)number, .group = 0, .name = NULL, .home = number ? "/" : "/root"};
    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (is_number ? entry->pw_uid != number : !span_is(wanted, entry->pw_name))
            continue;
        *account = (struct account){
            .user = entry->pw_uid,
            .group = entry->pw_gid,
            .name = arena_printf(arena, "%s", entry->pw_name),
            .home = arena_printf(arena, "%s", entry->pw_dir ? entry->pw_dir : "/")};
        return true;
    }
    return is_number;
}

static bool find_groups(struct span wanted, struct span group, struct account *account)
{
    OWNED(fclose) FILE *file = open_text(group);
    uint64_t number = 0;
    bool is_found = as_number(wanted, &number);

    if (wanted.len && is_found)
        account->group = (gid_t)number;
    for (const struct group *entry; file && (entry = fgetgrent(file));) {
        if (!is_found && (is_found = span_is(wanted, entry->gr_name)))
            account->group = entry->gr_gid;
        if (!wanted.len && account->name && account->group_count < ACCOUNT_GROUPS_MAX &&
            texts_contain((const char **)entry->gr_mem, span_of(account->name)))
            account->groups[account->group_count++] = entry->gr_gid;
    }
    return is_found;
}

struct result account_find(const char *text, struct span passwd, struct span group,
                           struct arena *arena, struct account *account, struct error *err)
{
    struct span group_name = span_of(text);
    struct span user_name = span_split(&group_name, ':');

    if (!find_user(user_name, passwd, arena, account))
        return error_usage(err,
                           "the image has no user '%.*s'; name one of its /etc/passwd, or a number",
                           SPAN_FORMAT(user_name));
    if (!find_groups(group_name, group, account))
        return error_usage(err,
                           "the image has no group '%.*s'; name one of its /etc/group, or a number",
                           SPAN_FORMAT(group_name));
    return RESULT_OK;
}
