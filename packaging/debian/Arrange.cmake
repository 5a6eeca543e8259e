# Run by CPack on the installed tree, to lay it out as Debian's policy asks.
set(root "${CPACK_TEMPORARY_DIRECTORY}")
set(share "${root}/usr/share")
set(doc "${share}/doc/outseal")

file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(REMOVE "${doc}/LICENSE")
configure_file("${CMAKE_CURRENT_LIST_DIR}/copyright" "${doc}/copyright" COPYONLY)
configure_file("${CMAKE_CURRENT_LIST_DIR}/../systemd/default" "${root}/etc/default/outseal"
               COPYONLY)

file(WRITE "${share}/lintian/overrides/outseal"
     "# Before each run, Outseal checks whether dpkg's files have changed since it last read them.\n"
     "outseal: uses-dpkg-database-directly [usr/bin/outseal]\n")

string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${doc}/changelog"
     "outseal (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
     "  * Built from the source, whose commits are its history.\n\n"
     " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
execute_process(COMMAND gzip -9n "${doc}/changelog" "${share}/man/man1/outseal.1"
                COMMAND_ERROR_IS_FATAL ANY)

# Whatever the builder's umask was.
execute_process(COMMAND chmod -R u=rwX,go=rX "${root}" COMMAND_ERROR_IS_FATAL ANY)
