file(GLOB sources CONFIGURE_DEPENDS *.c routes/*.c)
add_library(outseal_http STATIC ${sources})
target_link_libraries(outseal_http PUBLIC outseal_broker PRIVATE Threads::Threads)
# libmicrohttpd is loaded at run time, so only its headers are needed here.
target_include_directories(outseal_http PRIVATE ${libmicrohttpd_INCLUDE_DIRS})

set(openapi "${PROJECT_SOURCE_DIR}/schema/openapi.yaml")
set_source_files_properties(routes.c PROPERTIES
    COMPILE_DEFINITIONS OPENAPI_PATH="${openapi}" OBJECT_DEPENDS "${openapi}")
