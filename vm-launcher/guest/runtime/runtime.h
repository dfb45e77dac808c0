/* The init's program also stands in for runc and crun. It adds the run's certificate authority to
 * what an engine asks for, and then executes the real runtime. */
#pragma once

#include "base/paths.h"

/* The init keeps these in memory, so that they are in no image and on no disk. */
#define RUNTIME_FOLDER "/dev/.keyweir"
#define RUNTIME_WRAPPERS RUNTIME_FOLDER "/bin"
#define RUNTIME_JAVA_STORE RUNTIME_FOLDER "/cacerts"
/* Where a container finds the certificates. Its /dev is a tmpfs, so not even the mount point gets
 * into an image that is being built. */
#define RUNTIME_TRUST RUNTIME_FOLDER "/trust"

extern const char *const runtime_names[];
/* Where distributions and vendors install engines and runtimes. */
extern const char *const runtime_program_folders[];

/* Looks in those folders. Never finds a wrapper. */
bool runtime_find_program(const char *name, struct path *path);

/* Returns only if that fails, with the exit status. */
int runtime_run(char **argv);
