/* Provides a macro that builds a file's bytes into the program at compile time. The bytes run from
 * the symbol `name` to `name_end`, and are followed by a NUL. */
#pragma once

#define EMBED_FILE(name, path) \
    __asm__(".pushsection .rodata\n" \
            ".balign 16\n" #name ": .incbin \"" path "\"\n" #name "_end: .byte 0\n" \
            ".popsection"); \
    extern const char name[] __attribute__((visibility("hidden"))); \
    extern const char name##_end[] __attribute__((visibility("hidden")))
