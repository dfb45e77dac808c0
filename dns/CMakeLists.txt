keyweir_library(dns SOURCES lookup.c query.c resolver.c stream.c USES vault)
