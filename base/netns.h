/* Tells network namespaces apart. A namespace's cookie differs from that of every other namespace
 * that the host has had since it booted. Both functions return 0 if the kernel gives none. */
#pragma once

#include <stdint.h>

uint64_t netns_cookie_of_socket(int socket);
uint64_t netns_own_cookie(void);
