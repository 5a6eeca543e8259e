# Builds a program of this folder into `source` of `library`, which finds it at EMBEDDED_PROGRAM.
function(embed_program library source program)
    set(path "${CMAKE_CURRENT_BINARY_DIR}/${program}")
    add_dependencies(${library} ${program})
    set_source_files_properties(${source} PROPERTIES
        COMPILE_DEFINITIONS "EMBEDDED_PROGRAM=\"${path}\"" OBJECT_DEPENDS "${path}")
endfunction()
