# What all of keyweir's programs have in common. It sets `programs` to their names.

# Every program called keyweir or keyweir-*, so that a new one cannot be forgotten.
get_directory_property(folders SUBDIRECTORIES)
list(FILTER folders EXCLUDE REGEX "/tests/[^/]+$")
set(programs)
foreach(folder ${folders})
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
        get_target_property(type ${target} TYPE)
        get_target_property(is_excluded ${target} EXCLUDE_FROM_ALL)
        if(type STREQUAL "EXECUTABLE" AND target MATCHES "^keyweir(-|$)" AND NOT is_excluded)
            list(APPEND programs ${target})
        endif()
    endforeach()
endforeach()

# An object, since the linker takes from a library only what is referred to.
add_library(process-name OBJECT base/process_name.c)
foreach(program ${programs})
    if(NOT program STREQUAL "keyweir-init")
        target_link_libraries(${program} process-name)
    endif()
endforeach()

# scripts/linked_lines.py reads the link maps.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/maps)
foreach(program ${programs})
    target_link_options(${program} PRIVATE LINKER:-Map=${PROJECT_BINARY_DIR}/maps/${program}.map)
endforeach()
