add_executable(outseal_probes diagnose/drill_probes_main.c)
target_link_options(outseal_probes PRIVATE -static-pie -s LINKER:--gc-sections)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(FILTER sources EXCLUDE REGEX "/broker/((cli|http|mcp)/[^/]*|diagnose/drill_probes_main\\.c)$")
add_library(outseal_broker STATIC ${sources})
target_link_libraries(outseal_broker PUBLIC outseal_artifacts outseal_executor outseal_net)
embed_program(outseal_broker diagnose/drill_canaries.c outseal_probes)

add_dependencies(outseal_broker cell_runner)
set_source_files_properties(run/cell_request.c PROPERTIES
    COMPILE_DEFINITIONS CELL_RUNNER_PATH="${GENERATED_DIR}/cell_runner"
    OBJECT_DEPENDS "${GENERATED_DIR}/cell_runner")

set(style "${CMAKE_CURRENT_SOURCE_DIR}/report/style.css")
set_source_files_properties(report/report.c PROPERTIES
    COMPILE_DEFINITIONS REPORT_STYLE_PATH="${style}" OBJECT_DEPENDS "${style}")

add_subdirectory(http)
add_subdirectory(mcp)
add_subdirectory(cli)
