# The seccomp filters are compiled into the init, and the init into the engine, so that outseal is
# one file that works from anywhere.
add_executable(seccomp_allowlist init/seccomp_allowlist.c)
target_link_libraries(seccomp_allowlist PRIVATE PkgConfig::libseccomp)
add_custom_command(OUTPUT "${GENERATED_DIR}/filters.inc"
                   COMMAND seccomp_allowlist "${GENERATED_DIR}/filters.inc"
                   DEPENDS seccomp_allowlist VERBATIM)

file(GLOB init_sources CONFIGURE_DEPENDS init/*.c)
list(FILTER init_sources EXCLUDE REGEX "/seccomp_allowlist\\.c$")
add_executable(outseal_init ${init_sources} "${GENERATED_DIR}/filters.inc")
target_link_options(outseal_init PRIVATE -static-pie -s LINKER:--gc-sections)

file(GLOB sources CONFIGURE_DEPENDS *.c bubblewrap/*.c cgroup/*.c docker/*.c setup/*.c supervise/*.c)
add_library(outseal_executor STATIC ${sources})
target_link_libraries(outseal_executor PUBLIC outseal_base PkgConfig::jansson
    PRIVATE Threads::Threads)
embed_program(outseal_executor setup/standard_mounts.c outseal_init)
set(sitecustomize "${CMAKE_CURRENT_SOURCE_DIR}/setup/sitecustomize.py")
set_property(SOURCE setup/standard_mounts.c APPEND PROPERTY OBJECT_DEPENDS "${sitecustomize}")
set_property(SOURCE setup/standard_mounts.c APPEND
    PROPERTY COMPILE_DEFINITIONS SITECUSTOMIZE_PATH="${sitecustomize}")

# The cell runner is one zip file, which holds the Python source of cell/ and cloudpickle.
file(GLOB cell_sources CONFIGURE_DEPENDS cell/*.py)
add_custom_command(OUTPUT "${GENERATED_DIR}/cell_runner"
                   COMMAND "${CMAKE_COMMAND}" -E env PYTHONHASHSEED=0 "${CELL_PYTHON}" -BS
                           "${CMAKE_CURRENT_SOURCE_DIR}/cell/pack.py" "${GENERATED_DIR}/cell_runner"
                           "${CLOUDPICKLE_SOURCE}" "${CLOUDPICKLE_LICENCE}"
                   DEPENDS ${cell_sources} "${CLOUDPICKLE_SOURCE}" VERBATIM)
add_custom_target(cell_runner DEPENDS "${GENERATED_DIR}/cell_runner")
