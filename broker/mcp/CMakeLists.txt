file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(outseal_mcp STATIC ${sources})
target_link_libraries(outseal_mcp PUBLIC outseal_broker PRIVATE Threads::Threads)
