# The program has its helpers in it, and no installed file names the prefix, so a tree can be moved.
if(SKBUILD)
    install(TARGETS outseal DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT program)
    return()
endif()
install(TARGETS outseal COMPONENT program)

set(generated "")
macro(install_generated template name destination)
    set(source "${CMAKE_CURRENT_SOURCE_DIR}/${template}")
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}")
    add_custom_command(OUTPUT "${output}" COMMAND outseal_docgen "${source}" "${output}"
                       DEPENDS outseal_docgen "${source}" VERBATIM)
    install(FILES "${output}" DESTINATION "${destination}")
    list(APPEND generated "${output}")
endmacro()

set(share "${CMAKE_INSTALL_DATADIR}")
install_generated(outseal.1.in outseal.1 "${CMAKE_INSTALL_MANDIR}/man1")
install_generated(completions/outseal.bash outseal "${share}/bash-completion/completions")
install_generated(completions/outseal.zsh _outseal "${share}/zsh/site-functions")
add_custom_target(outseal_manual ALL DEPENDS ${generated})

install(FILES ../README.md ../SECURITY.md ../CHANGELOG.md ../LICENSE "${CLOUDPICKLE_LICENCE}"
        DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY ../docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(FILES ../schema/policy.schema.json ../schema/openapi.yaml DESTINATION "${share}/outseal")
install(PROGRAMS images/build-python DESTINATION "${share}/outseal/images")
install(DIRECTORY kubernetes DESTINATION "${share}/outseal" USE_SOURCE_PERMISSIONS)
install(FILES apparmor/outseal DESTINATION "${share}/outseal/apparmor")

# systemd looks in lib, whatever the libraries' folder is, and in share for a user's units.
set(refresh images/outseal-image-refresh.service images/outseal-image-refresh.timer)
install(FILES systemd/outseal.service ${refresh} DESTINATION lib/systemd/system)
install(FILES systemd/server-store.conf
        DESTINATION lib/systemd/system/outseal-image-refresh.service.d)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME outseal.conf)
install(FILES ${refresh} DESTINATION "${share}/systemd/user")

include(debian/Package.cmake)
