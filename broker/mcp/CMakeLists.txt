add_library(outseal_mcp STATIC
    methods.c
    resources.c
    session.c
    tool_files.c
    tool_history.c
    tool_run.c
    tools.c
    wire.c)
target_link_libraries(outseal_mcp PUBLIC outseal_broker PRIVATE Threads::Threads)
