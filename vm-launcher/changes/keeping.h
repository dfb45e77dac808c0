/* Decides how long a store is kept. One with work that `apply` or `fetch` could take stays until
 * the user discards it. One with only other changes expires. One with none is removed at once. */
#pragma once

#include "vm-launcher/changes/run.h"

enum keeping {
    KEEP_NOT,
    KEEP_FOR_A_WHILE,
    KEEP_UNTIL_TAKEN
};

/* Marks or removes the store of a run that has ended. */
MUST_USE struct result keeping_settle(struct run *run, enum keeping *keeping, struct error *err);
/* The same after `apply` or `fetch`, unless the sandbox is running. It tells the user. */
void keeping_review(struct run *run);
/* Removes the expired stores beside this one. Returns how many of them wait to be taken. */
size_t keeping_expire_others(struct run *run);
