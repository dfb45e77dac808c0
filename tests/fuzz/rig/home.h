/* A fuzzer's own folder in memory, which is also its home and its state folder. It is removed at
 * exit. */
#pragma once

#include "base/paths.h"
#include "policy/sandbox.h"
#include "tests/fuzz/fuzz.h"

void home_make(void);
struct path home_path(const char *name);
void home_write(const char *name, struct span bytes);
void home_load_config(const char *text, struct host_config *config);

/* The lowest free descriptor, which rises if one leaks. */
int next_descriptor(void);
/* This also notices a leak above a free one. */
size_t count_descriptors(void);
/* Adds all that can be read now. False once the peer has ended. */
bool drain(int fd, struct buffer *into);
