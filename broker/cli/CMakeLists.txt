file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(outseal_cli STATIC ${sources})
target_link_libraries(outseal_cli PUBLIC outseal_broker outseal_http outseal_mcp)

add_executable(outseal main.c)
target_link_libraries(outseal PRIVATE outseal_cli)
set_target_properties(outseal PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Runs during the build, to write the manual page and the completions.
add_executable(outseal_docgen docgen/completions.c docgen/main.c docgen/manual.c)
target_link_libraries(outseal_docgen PRIVATE outseal_cli)
