cmake_minimum_required(VERSION 3.22)
project(outseal VERSION 0.1.0 LANGUAGES C)

option(OUTSEAL_WERROR "Treat warnings as errors" OFF)
option(OUTSEAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OUTSEAL_TESTS "Build the tests, which need cmocka and pytest" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

set(GENERATED_DIR "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${GENERATED_DIR}")

# Each links only to those before it.
add_subdirectory(base)
add_subdirectory(artifacts)
add_subdirectory(executor)
add_subdirectory(net)
add_subdirectory(broker)

add_subdirectory(packaging)

if(OUTSEAL_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
