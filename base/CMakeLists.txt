add_library(outseal_base STATIC
    buffer.c
    child.c
    clock.c
    dir.c
    disk.c
    draft.c
    error.c
    http.c
    io.c
    lines.c
    listener.c
    mask.c
    mount_table.c
    survey.c
    text.c
    threads.c
    units.c)
target_link_libraries(outseal_base PUBLIC outseal_flags PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(outseal_base PRIVATE ${libcurl_INCLUDE_DIRS}) # loaded, and not linked
