# Holds real values and finds them in text. keyweir-netd links it, so it must not use OpenSSL.
keyweir_library(vault-leases
    SOURCES
        exposure.c
        exposure_stream.c
        finder.c
        forms.c
        lease.c
        lease_changes.c
        loan_entries.c
        loans.c
        redaction.c
        secret.c
    USES ipc)
keyweir_library(vault
    SOURCES
        authority.c
        fingerprint.c
        issued.c
        logins/placeholders.c
        logins/store.c
        logins/tokens.c
        mask.c
        placeholder_index.c
        placeholder_store.c
        sigv4.c
        swap.c
    USES vault-leases
    PACKAGES jansson libcrypto)
keyweir_library(vault-sources
    SOURCES
        sources/capture.c
        sources/github_app.c
        sources/oauth.c
        sources/refresh_token.c
        sources/source.c
        sources/token.c
    USES vault
    PACKAGES jansson)

# Its own program, so that no other process pays for loading libcurl.
pkg_check_modules(libcurl REQUIRED IMPORTED_TARGET GLOBAL libcurl)
add_executable(keyweir-fetch sources/fetch/main.c)
target_link_libraries(keyweir-fetch base PkgConfig::libcurl)
