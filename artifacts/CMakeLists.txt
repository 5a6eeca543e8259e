file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(outseal_artifacts STATIC ${sources})
target_link_libraries(outseal_artifacts
    PUBLIC outseal_base PkgConfig::jansson PkgConfig::libcrypto
    PRIVATE PkgConfig::sqlite3 PkgConfig::libzstd PkgConfig::libsodium Threads::Threads ${CMAKE_DL_LIBS})
# These two are loaded, and not linked.
target_include_directories(outseal_artifacts PUBLIC ${libarchive_INCLUDE_DIRS} ${libgit2_INCLUDE_DIRS})

# Embeds the migrations, in the order of their numbers.
file(GLOB migrations CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/schema/migrations/*.sql")
set(embedded "")
set(names "")
foreach(path IN LISTS migrations)
    list(LENGTH names number)
    string(APPEND embedded "EMBED_FILE(migration_${number}, \"${path}\");\n")
    list(APPEND names migration_${number})
endforeach()
list(JOIN names ", " names)
file(CONFIGURE OUTPUT "${GENERATED_DIR}/migrations.inc"
     CONTENT "${embedded}static const char *const migrations[] = {${names}};\n" @ONLY)
set_source_files_properties(store/migrate.c PROPERTIES OBJECT_DEPENDS "${migrations}")
