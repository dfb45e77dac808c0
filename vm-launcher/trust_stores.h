/* Where programs look for the certificates that they trust. Each list ends in NULL. */
#pragma once

/* The variables that tell clients where a CA bundle is. */
extern const char *const trust_variables[];
extern const char *const system_bundles[];
extern const char *const java_stores[];
/* Files that keyweir adds to the browsers' folders of managed policies. */
extern const char *const chromium_policies[];
