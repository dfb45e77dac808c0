find_package(PkgConfig REQUIRED)

# keyweir_library(NAME SOURCES file... [USES library...] [PACKAGES pkg-config-name...])
function(keyweir_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PACKAGES")
    add_library(${name} STATIC ${arg_SOURCES})
    target_link_libraries(${name} PUBLIC ${arg_USES})
    foreach(package ${arg_PACKAGES})
        if(NOT TARGET PkgConfig::${package})
            pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
        endif()
        target_link_libraries(${name} PUBLIC PkgConfig::${package})
    endforeach()
endfunction()

# Compiles FILES, relative to the project and one after another, into TARGET as
# `const struct span SYMBOL`. A NUL follows the last byte, so text can be used as a string.
function(keyweir_embed target symbol files)
    foreach(file ${files})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
        file(READ ${PROJECT_SOURCE_DIR}/${file} part HEX)
        string(APPEND hex ${part})
    endforeach()
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
    file(CONFIGURE OUTPUT ${source} CONTENT [[
#include "base/span.h"
static const unsigned char bytes[] = {${bytes}0};
const struct span ${symbol} = {(const char *)bytes, sizeof bytes - 1};
]])
    target_sources(${target} PRIVATE ${source})
endfunction()
