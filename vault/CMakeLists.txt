keyweir_library(vault SOURCES authority.c base64.c lease.c mask.c secret.c swap.c USES ipc)
keyweir_library(vault-sources SOURCES sources/source.c USES vault)
