cmake_minimum_required(VERSION 3.20)
project(keyweir VERSION 0.1.0 LANGUAGES C)

option(KEYWEIR_WERROR "Treat warnings as errors" OFF)
option(KEYWEIR_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(KEYWEIR_COVERAGE "" CACHE PATH "Count the lines that run, in this folder (needs clang)")
option(KEYWEIR_UNIT_TESTS "Build the unit tests (needs cmocka)" OFF)

include(cmake/flags.cmake)
include(cmake/targets.cmake)
include(cmake/llhttp.cmake)

foreach(folder base policy parsers ipc vault audit dns tls-mitm gate vm-launcher netd console control
        supervisor api cli selftest)
    add_subdirectory(${folder})
endforeach()

include(cmake/programs.cmake)
include(cmake/install.cmake)

if(KEYWEIR_UNIT_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/fuzz)
endif()
