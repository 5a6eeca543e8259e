cmake_minimum_required(VERSION 3.22)
project(outseal VERSION 0.1.0 LANGUAGES C)

option(OUTSEAL_WERROR "Treat warnings as errors" OFF)
option(OUTSEAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OUTSEAL_TESTS "Build the tests, which need cmocka and pytest" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Embed.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
foreach(dependency sqlite3>=3.37 libzstd libarchive libsodium libcrypto jansson>=2.13 libseccomp>=2.5
        libcurl>=7.85 libssl libmicrohttpd>=0.9.75)
    string(REGEX MATCH "^[a-z0-9]+" name "${dependency}")
    pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${dependency})
endforeach()

set(GENERATED_DIR "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${GENERATED_DIR}")

# Each links only to those before it.
add_subdirectory(base)
add_subdirectory(artifacts)
add_subdirectory(executor)
add_subdirectory(net)
add_subdirectory(broker)

install(FILES README.md SECURITY.md LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(FILES schema/policy.schema.json schema/openapi.yaml
        DESTINATION "${CMAKE_INSTALL_DATADIR}/outseal")
install(DIRECTORY packaging/images DESTINATION "${CMAKE_INSTALL_DATADIR}/outseal"
        USE_SOURCE_PERMISSIONS)

if(OUTSEAL_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
