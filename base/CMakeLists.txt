add_library(outseal_base STATIC
    buffer.c
    child.c
    clock.c
    dir.c
    disk.c
    draft.c
    error.c
    io.c
    lines.c
    listener.c
    mask.c
    mount_table.c
    text.c
    units.c)
target_link_libraries(outseal_base PUBLIC outseal_flags)
