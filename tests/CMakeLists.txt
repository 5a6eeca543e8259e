pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
add_library(unit_fixture STATIC unit/fixture.c)
target_link_libraries(unit_fixture PUBLIC outseal_broker PkgConfig::cmocka PkgConfig::sqlite3)
foreach(source IN LISTS unit_tests)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE unit_fixture)
    add_test(NAME unit/${name} COMMAND ${name})
endforeach()
target_sources(test_confine PRIVATE "${PROJECT_SOURCE_DIR}/net/proxy/drop_privileges.c")
target_link_libraries(test_service PRIVATE outseal_http)
set(OUTSEAL_MERKLE_VECTORS "${PROJECT_SOURCE_DIR}/../shared/vectors/merkle" CACHE PATH
    "Optional: a copy of transparency-dev/merkle, for the proofs in its testdata")
target_compile_definitions(test_merkle PRIVATE MERKLE_VECTORS="${OUTSEAL_MERKLE_VECTORS}")

# The fault and power-loss suites preload this library into the program.
add_library(faults MODULE faults/calls.c faults/failure.c faults/file_system.c faults/pause.c
            faults/trace.c)
target_compile_options(faults PRIVATE -fPIC -fvisibility=hidden)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

# Only the distribution's Python has the distribution's pytest.
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)
set(pytest "${PYTHON}" -B -m pytest -q -rs -p no:cacheprovider)
if(OUTSEAL_SANITIZE)
    list(APPEND pytest -m "not unsanitized")
endif()

# Each file is a suite. The suites in daemons/, cluster/ and extended/ are slow or need large tools,
# so scripts/test runs them only on request. extended/test_frameworks.py runs those in frameworks/.
file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" e2e/test_*.py)
list(FILTER suites EXCLUDE REGEX "^e2e/(cluster|frameworks)/")
list(APPEND suites e2e/cluster/) # This is one suite, because its files share a cluster.
foreach(suite IN LISTS suites)
    string(REGEX REPLACE "\\.py$" "" name "${suite}")
    add_test(NAME ${name} COMMAND ${pytest} "${CMAKE_CURRENT_SOURCE_DIR}/${suite}")
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "OUTSEAL_BUILD=${PROJECT_BINARY_DIR}"
                         TIMEOUT 1500)
    # scripts/test has five slots. They fit two suites, and a worker suite, which mostly waits.
    if(NOT name MATCHES "test_worker")
        set_tests_properties(${name} PROPERTIES PROCESSORS 2)
    endif()
    # The slowest suites start first.
    if(name MATCHES "cluster|long_channel|cgroup_v2|scale|limits|_load|docker|tampering|property|wheel|frameworks|real_projects")
        set_tests_properties(${name} PROPERTIES COST 1000)
    endif()
    if(OUTSEAL_SANITIZE)
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5) # Every test was deselected.
    endif()
endforeach()
# Under --long this suite makes 500,000 files again and again.
set_tests_properties(e2e/extended/test_large_outboxes PROPERTIES TIMEOUT 5400 COST 1000)
