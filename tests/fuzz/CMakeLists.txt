file(GLOB targets CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" fuzz_*.c)
file(GLOB shared CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c)
list(REMOVE_ITEM shared ${targets})

if(NOT OUTSEAL_FUZZ)
    # This target is never built. It puts the sources in compile_commands.json for clang-tidy.
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} ${shared})
    target_link_libraries(fuzz_sources PRIVATE outseal_broker PkgConfig::libcurl)
    return()
endif()

add_library(fuzz_shared STATIC ${shared}
    "${PROJECT_SOURCE_DIR}/broker/http/range.c"
    "${PROJECT_SOURCE_DIR}/broker/mcp/json_rpc.c"
    "${PROJECT_SOURCE_DIR}/net/proxy/client.c")
target_link_libraries(fuzz_shared PUBLIC outseal_broker PkgConfig::libsodium PkgConfig::libssl)
target_link_options(fuzz_shared INTERFACE -fsanitize=fuzzer)
# The shared helpers are not instrumented, so that they neither steer nor slow the fuzzer.
set_source_files_properties(${shared} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
foreach(source IN LISTS targets)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE fuzz_shared)
endforeach()
target_sources(fuzz_dns PRIVATE "${PROJECT_SOURCE_DIR}/executor/init/dns_message.c")
target_link_libraries(fuzz_read_only PRIVATE PkgConfig::zlib)
target_link_libraries(fuzz_url PRIVATE PkgConfig::libcurl)
target_link_options(fuzz_secret PRIVATE LINKER:--wrap=getentropy)

# These targets stand in for the other end of a socket or a pipe.
target_link_options(fuzz_request PRIVATE LINKER:--wrap=recv,--wrap=poll)
target_link_options(fuzz_stream PRIVATE LINKER:--wrap=poll,--wrap=io_read,--wrap=io_write)
target_link_options(fuzz_docker PRIVATE
    LINKER:--wrap=http_open,--wrap=http_perform,--wrap=clock_sleep_ms,--wrap=recvmsg)
