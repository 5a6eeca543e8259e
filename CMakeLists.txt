cmake_minimum_required(VERSION 3.22)
project(outseal VERSION 0.1.0 LANGUAGES C)

option(OUTSEAL_WERROR "Treat warnings as errors" OFF)
option(OUTSEAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OUTSEAL_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(OUTSEAL_FUZZ "Build the libFuzzer targets, which need clang and OUTSEAL_SANITIZE" OFF)
option(OUTSEAL_TESTS "Build the tests, which need cmocka and pytest" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

set(GENERATED_DIR "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${GENERATED_DIR}")
include(cmake/Cloudpickle.cmake)

# For fuzzing, only what the targets link to is built.
if(OUTSEAL_FUZZ)
    set(on_demand EXCLUDE_FROM_ALL)
endif()

# Each links only to those before it.
add_subdirectory(base ${on_demand})
add_subdirectory(artifacts ${on_demand})
add_subdirectory(executor ${on_demand})
add_subdirectory(net ${on_demand})
add_subdirectory(broker ${on_demand})

add_subdirectory(packaging ${on_demand})

if(OUTSEAL_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(OUTSEAL_TESTS OR OUTSEAL_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
