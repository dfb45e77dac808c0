keyweir_library(audit SOURCES chain.c line.c log.c reader.c record.c summary.c USES vault PACKAGES jansson)
