/* Where programs look for the certificates that they trust. Each list ends in NULL. */
#pragma once

extern const char *const system_bundles[];
extern const char *const java_stores[];
/* Each of these is a file of our own, in a folder of managed policies. */
extern const char *const chromium_policies[];
