# For those who ask keyweir-parse.
keyweir_library(parsers SOURCES copy_stream.c git_index.c message.c package_sources.c process.c
    redactor.c USES base)

# The parsers themselves. Besides keyweir-parse, only tests and fuzzers link them.
keyweir_library(parser-handlers
    SOURCES
        program/git_index.c
        program/package_sources.c
        program/script.c
        program/settings.c
        program/sourced.c
        program/start_up.c
    USES parsers policy)
add_executable(keyweir-parse program/main.c)
target_link_libraries(keyweir-parse parser-handlers)
