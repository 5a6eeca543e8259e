# The .deb, for `cpack` in the build folder.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Outseal's maintainers <maintainers@outseal.example>" CACHE STRING
    "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs untrusted code in containers, and signs the results")
set(CPACK_PACKAGE_DESCRIPTION
"Outseal runs code in a fresh container that can write only to its outbox,
with hard limits and no network unless it is granted. What the code leaves is
hashed and signed into a store. The next step resumes from that state, and
anyone with the public key can check a result.

It is used from the command line, over HTTP, or by a model over MCP.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)

# dpkg-shlibdeps finds what is linked. It sees neither what is loaded on demand nor what the
# embedded network helper links: libcurl, and libssl, which comes with libcrypto. Ubuntu 24.04 and
# Debian 13 have the names with t64. Nor does it see that the schema needs a newer SQLite than the
# calls do.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS
    "bubblewrap (>= 0.8)"
    "libarchive13t64 | libarchive13"
    "libcurl4t64 (>= 7.85) | libcurl4 (>= 7.85)"
    "libgit2-1.9 | libgit2-1.8 | libgit2-1.7 | libgit2-1.5"
    "libmicrohttpd12t64 (>= 0.9.75) | libmicrohttpd12 (>= 0.9.75)"
    "libpcre2-8-0"
    "libsqlite3-0 (>= 3.37)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, mmdebstrap, python3")

set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/Arrange.cmake")

include(CPack)
