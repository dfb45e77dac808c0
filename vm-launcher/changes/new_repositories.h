/* A repository that a guest has made in a shared volume has its settings, and a submodule its .git
 * file, only as shadows. This gives the host harmless ones, so that its git finds the remote. */
#pragma once

#include "vm-launcher/changes/run.h"

/* It writes only where the host has no file. What it cannot vouch for, it leaves out, and says so
 * in the closing summary. */
void new_repositories_complete(struct run *run);
