#include "vm-launcher/trust_stores.h"

#include <stddef.h>

const char *const trust_variables[] = {
    "SSL_CERT_FILE", /* OpenSSL, Go, uv, Ruby, and many more */
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS", /* Bun too */
    "DENO_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CONDA_SSL_VERIFY",
    "NIX_SSL_CERT_FILE",
    "HTTPLIB2_CA_CERTS",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "HEX_CACERTS_PATH",
    "COMPOSER_CAFILE",
    "PERL_LWP_SSL_CA_FILE",
    NULL,
};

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
