file(GLOB sources CONFIGURE_DEPENDS *.c os/*.c)
add_library(outseal_base STATIC ${sources})
target_link_libraries(outseal_base PUBLIC outseal_flags PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(outseal_base PRIVATE ${libcurl_INCLUDE_DIRS}) # loaded, and not linked
