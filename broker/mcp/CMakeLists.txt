file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(outseal_mcp STATIC ${sources})
target_link_libraries(outseal_mcp PUBLIC outseal_broker PRIVATE Threads::Threads)
# PCRE2 is loaded at run time, so only its headers are needed here.
target_include_directories(outseal_mcp PRIVATE ${libpcre2_INCLUDE_DIRS})
