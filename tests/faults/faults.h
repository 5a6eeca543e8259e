/* Declares the parts of a library that the tests preload into the real program to inject faults.
 * calls.c replaces functions of libc, asks failure.c whether each call should fail, and tells
 * trace.c what each call did to the store. pause.c signals the program at chosen moments, and
 * file_system.c disguises a folder's file system.
 *
 * Failures and traces apply only in a program named outseal and in its forks, so a wrapper program
 * may start it. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Defines a replacement for a library's function. Only the linker sees the library's name, so the
 * definition clashes with no declaration and with no inline wrapper of _FORTIFY_SOURCE. */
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

/* If FAULT_FOLDER is set, the process stops before main and forks one run of the program, a
 * "trial", for each plan on its stdin. Forking saves the time to load the program, which is half of
 * a short trial. This function returns only in a trial.
 *
 * A plan is four 64-bit numbers: kind, first, last and errno. The calls of that kind are counted
 * from 1, and calls from first to last fail. The answer on stdout is three numbers: the calls, the
 * failures and the wait status.
 *
 * The folder gets the trial's stdout, stderr and notes. The notes have "stack ADDRESS..." for the
 * first failure, or for every call if first is 0. They have "within NAME" for each library function
 * on the first failure's stack, and "made PATH" for each folder that was made by its path.
 *
 * With an errno of 0, the trial stops before the call instead of failing it. The stop gets an
 * answer too, and any plan then lets the trial continue. */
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
