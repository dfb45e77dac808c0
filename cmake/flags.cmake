# Language, warnings, hardening and sanitizers, for every target.
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(CheckPIESupported)
check_pie_supported()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# keyweir finds its helper programs in its own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE KEYWEIR_VERSION="${PROJECT_VERSION}")
add_compile_options(
    -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wundef -Wstrict-prototypes -Wmissing-prototypes
    -Wimplicit-fallthrough -Wno-missing-field-initializers
    -fstack-protector-strong -fstack-clash-protection -fno-plt -ffunction-sections -fdata-sections
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_compile_options(-fcf-protection)
endif()
if(KEYWEIR_WERROR)
    add_compile_options(-Werror)
endif()

if(KEYWEIR_SANITIZE)
    # A target that is linked statically opts out with the property NO_SANITIZERS.
    set(sanitizers
        "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:NO_SANITIZERS>>>:-fsanitize=address$<COMMA>undefined>")
    add_compile_options(${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
    add_link_options(${sanitizers})
    add_compile_definitions(KEYWEIR_SANITIZE)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
endif()

# The helpers have no variables, lose their files and may be killed. So the counters' path is compiled
# in, and each program maps them from there before main(): that is what %c asks for.
if(KEYWEIR_COVERAGE)
    set(is_counted "$<NOT:$<BOOL:$<TARGET_PROPERTY:NO_SANITIZERS>>>")
    set(counters "$<${is_counted}:-fprofile-instr-generate=${KEYWEIR_COVERAGE}/%m%c>")
    add_compile_options(${counters} "$<${is_counted}:-fcoverage-mapping>" -fprofile-update=atomic
        "SHELL:-mllvm -runtime-counter-relocation")
    add_link_options(${counters})
endif()
