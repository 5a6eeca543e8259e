file(GLOB sources CONFIGURE_DEPENDS *.c os/*.c)
add_library(outseal_base STATIC ${sources})
target_link_libraries(outseal_base PUBLIC outseal_flags PkgConfig::jansson
    PRIVATE PkgConfig::libsodium Threads::Threads ${CMAKE_DL_LIBS})
# libcurl is loaded at run time, so only its headers are needed here.
target_include_directories(outseal_base PUBLIC ${libcurl_INCLUDE_DIRS})
