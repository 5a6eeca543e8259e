file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(outseal_cli STATIC ${sources})
target_link_libraries(outseal_cli PUBLIC outseal_broker outseal_http outseal_mcp)

add_executable(outseal main.c)
target_link_libraries(outseal PRIVATE outseal_cli)
set_target_properties(outseal PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Runs during the build, to write the manual page and the completions.
add_executable(outseal_scribe scribe/completions.c scribe/main.c scribe/manual.c)
target_link_libraries(outseal_scribe PRIVATE outseal_cli)
