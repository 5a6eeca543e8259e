/* A library that the tests preload into the real program. calls.c stands in for libc's functions,
 * and asks failure.c whether each is to fail, and tells trace.c what each did to the store.
 *
 * pause.c signals the program at chosen moments, and file_system.c disguises a folder's file
 * system.
 *
 * It acts only in a program named outseal and in its forks, so a wrapper may come first. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Defines a function that has a library's name to the linker only, so that it clashes with no
 * declaration, and with none of the inline wrappers of _FORTIFY_SOURCE. */
#define STAND_IN(type, name, parameters) \
    __attribute__((visibility("default"))) type our_##name parameters __asm__(#name); \
    type our_##name parameters

#define REAL(name) \
    ({ \
        static __typeof__(our_##name) *real; \
        real ?: (real = (__typeof__(real))dlsym(RTLD_NEXT, #name)); \
    })

enum call_kind {
    CALL_WRITE,
    CALL_SYNC,
    CALL_ALLOCATION,
};

/* With FAULT_FOLDER set, the process stops short of main, and forks a trial for each plan on its
 * stdin, since loading the program is half of a short trial. Only a trial returns.
 *
 * A plan is four 64-bit numbers: kind, first, last and errno. Of the calls of that kind, counted
 * from 1, those from first to last fail. The answer, on stdout, is three: the calls, the failures
 * and the wait status. The folder gets the trial's stdout, stderr and notes. The notes have
 * "stack ADDRESS..." for the first failure, or for every call if first is 0; "within NAME" for
 * each function of a library that the first failure was in; and "made PATH" for each folder that
 * was made by its path.
 *
 * With an errno of 0, the trial stops before the call and does not fail it. That gets an answer
 * too, and any plan then lets it go on. */
void failure_serve(void);
bool failure_is_due(enum call_kind kind); /* counts the call, and sets errno if it is to fail */
void failure_note_folder(const char *path);

/* Each change to the folder TRACE_FOLDER, or to a file directly in it, is appended to the file
 * TRACE: four 64-bit numbers (event, inode, offset, size), and then `size` bytes. */
enum trace_event {
    TRACE_WRITE,
    TRACE_TRUNCATE,
    TRACE_SYNC,
    TRACE_CREATE,
    TRACE_UNLINK,
    TRACE_RENAME,
    TRACE_SYNC_FOLDER,
};

void trace_start(void);
bool trace_is_on(void);
void trace_file(enum trace_event event, int fd, uint64_t offset, const void *data, size_t size);
void trace_name(enum trace_event event, int dir, const char *path, const char *new_path);
