keyweir_library(vault
    SOURCES authority.c base64.c exposure.c finder.c forms.c issued.c lease.c loans.c mask.c
            secret.c signs.c sigv4.c swap.c
    USES ipc)
keyweir_library(vault-sources
    SOURCES sources/github_app.c sources/oauth.c sources/refresh_token.c sources/source.c
            sources/token.c
    USES vault
    PACKAGES jansson)
