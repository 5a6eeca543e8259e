# Optimisation, warnings and hardening for every target.
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

# A wheel is a Release build, and is to have the code that the tests ran.
string(REPLACE -O3 -O2 CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories("${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
add_compile_definitions(_GNU_SOURCE OPENSSL_API_COMPAT=10101 OUTSEAL_VERSION="${PROJECT_VERSION}")

# Callbacks share signatures, so an unused parameter is no sign of a mistake. Text is cut to fit
# on purpose wherever snprintf cuts it.
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wwrite-strings -Wno-unused-parameter
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(OUTSEAL_WERROR)
    add_compile_options(-Werror)
endif()

add_compile_options(-fPIE -fstack-protector-strong -fstack-clash-protection)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_compile_options(-fcf-protection)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    add_compile_options(-mbranch-protection=standard)
endif()
if(NOT OUTSEAL_SANITIZE AND NOT OUTSEAL_SANITIZE_THREADS AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)

# For all but the init and the probes, which are static and so can have neither these sanitizers nor
# plain -pie.
add_library(outseal_flags INTERFACE)
target_link_options(outseal_flags INTERFACE -pie)
if(OUTSEAL_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
elseif(OUTSEAL_SANITIZE_THREADS)
    set(sanitizers -fsanitize=thread)
endif()
target_compile_options(outseal_flags INTERFACE ${sanitizers})
target_link_options(outseal_flags INTERFACE ${sanitizers})
if(OUTSEAL_FUZZ)
    target_compile_options(outseal_flags INTERFACE -fsanitize=fuzzer-no-link)
endif()
