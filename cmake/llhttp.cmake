# Debian 12 has llhttp only as source, which must be told to be strict.
pkg_check_modules(libllhttp QUIET IMPORTED_TARGET GLOBAL libllhttp)
if(libllhttp_FOUND)
    add_library(llhttp ALIAS PkgConfig::libllhttp)
else()
    find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
    find_path(LLHTTP_INCLUDE llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
    add_library(llhttp STATIC
        ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c ${LLHTTP_SOURCES}/llhttp.c)
    target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_INCLUDE})
    target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
    target_compile_options(llhttp PRIVATE -w -fno-sanitize=undefined)
endif()
