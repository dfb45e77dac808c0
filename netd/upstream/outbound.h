/* The sockets through which netd reaches out. Where it shares the sandbox's namespace, a mark takes
 * them past the packet filter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Marks every later socket. False without NET_ADMIN. */
bool outbound_start_marking(uint32_t secret_mark);
/* 0 unless they are marked. */
uint32_t outbound_mark(void);

/* As socket(), and never blocking. */
int outbound_socket(int family, int type);
/* For one that a library has made. */
bool outbound_adopt(int fd);
