add_library(outseal_base STATIC
    buffer.c
    clock.c
    dir.c
    disk.c
    draft.c
    error.c
    io.c
    text.c
    units.c)
target_link_libraries(outseal_base PUBLIC outseal_flags)
