#include "vm-launcher/trust_stores.h"

#include <stddef.h>

const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    NULL,
};

const char *const java_stores[] = {
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/java/cacerts",
    "/opt/java/openjdk/lib/security/cacerts",
    NULL,
};

const char *const chromium_policies[] = {
    "/etc/chromium/policies/managed/keyweir.json",
    "/etc/opt/chrome/policies/managed/keyweir.json",
    "/etc/opt/chrome_for_testing/policies/managed/keyweir.json",
    NULL,
};
