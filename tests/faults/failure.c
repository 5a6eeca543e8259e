/* Decides which calls fail, and forks the trials. faults.h describes the protocol. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/faults.h"

enum {
    MAX_FRAMES = 96,
    HANG_SECONDS = 120,
};

static struct fault_plan {
    uint64_t kind;
    uint64_t first;
    uint64_t last;
    uint64_t code;
} plan;

/* The counts are in shared memory, so that the program's forks count too and a crash loses
 * nothing. */
static struct fault_counts {
    _Atomic uint64_t calls;
    _Atomic uint64_t failures;
    uint64_t status;
} * counts;

static pid_t trial; /* the trial's pid, or 0 outside a trial */
static int notes = -1;
static _Thread_local bool noting __attribute__((tls_model("initial-exec")));

static uintptr_t program_start;
static uintptr_t program_size;

/* Records the program's address range. The program is the first object that the loader lists. */
static int measure_program(struct dl_phdr_info *object, size_t size, void *unused)
{
    program_start = object->dlpi_addr;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_LOAD)
            program_size = object->dlpi_phdr[i].p_vaddr + object->dlpi_phdr[i].p_memsz;
    return 1;
}

static int open_output(const char *folder, const char *name)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        abort();
    return file;
}

static void arm(const char *folder)
{
    if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0 ||
        dup2(open_output(folder, "stdout"), STDOUT_FILENO) < 0 ||
        dup2(open_output(folder, "stderr"), STDERR_FILENO) < 0)
        abort();
    notes = open_output(folder, "notes");
    alarm(HANG_SECONDS);
    trial = getpid();
}

/* Waits for the trial and writes the answer. Returns whether the trial has stopped rather than
 * ended. */
static bool answer(pid_t child)
{
    int status;
    if (child < 0 || waitpid(child, &status, WUNTRACED) < 0)
        abort();
    counts->status = (uint64_t)status;
    if (write(STDOUT_FILENO, counts, sizeof *counts) != sizeof *counts)
        abort();
    return WIFSTOPPED(status);
}

void failure_serve(void)
{
    const char *folder = getenv("FAULT_FOLDER");
    if (!folder)
        return;
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counts == MAP_FAILED)
        abort();
    dl_iterate_phdr(measure_program, NULL);
    backtrace(&(void *){0}, 1); /* The first call loads a library. */

    while (read(STDIN_FILENO, &plan, sizeof plan) == sizeof plan) {
        counts->calls = counts->failures = 0;
        pid_t child = fork();
        if (child == 0) {
            arm(folder);
            return;
        }
        while (answer(child) && read(STDIN_FILENO, &plan, sizeof plan) >= 0)
            kill(child, SIGCONT);
    }
    _exit(0);
}

static void note_stack(void)
{
    void *frames[MAX_FRAMES];
    char line[MAX_FRAMES * sizeof " ffffffffffffffff"] = "";
    noting = true;
    int count = backtrace(frames, MAX_FRAMES);
    for (int i = 0, used = 0; i < count; i++) {
        uintptr_t call = (uintptr_t)frames[i] - 1 - program_start;
        if (call < program_size)
            used += snprintf(line + used, sizeof line - (size_t)used, " %lx", (unsigned long)call);
    }
    dprintf(notes, "stack%s\n", line);
    Dl_info found;
    for (int i = 0; plan.first > 0 && i < count; i++)
        if (dladdr(frames[i], &found) && found.dli_sname)
            dprintf(notes, "within %s\n", found.dli_sname);
    noting = false;
}

bool failure_is_due(enum call_kind kind)
{
    if (!trial || kind != plan.kind || noting)
        return false;
    int before = errno;
    uint64_t number = ++counts->calls;
    bool due = number >= plan.first && number <= plan.last;
    if (plan.first == 0 || (due && counts->failures++ == 0))
        note_stack();
    if (due && plan.code == 0) {
        kill(trial, SIGSTOP);
        due = false;
    }
    errno = due ? (int)plan.code : before;
    return due;
}

void failure_note_folder(const char *path)
{
    if (!trial)
        return;
    noting = true;
    dprintf(notes, "made %s\n", path);
    noting = false;
}
