#include "base/os/idle_memory.h"

#include <link.h>
#include <malloc.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

static char *start_of(const struct dl_phdr_info *library, const ElfW(Phdr) * segment)
{
    return (char *)(library->dlpi_addr + segment->p_vaddr); /* NOLINT(performance-no-int-to-ptr) */
}

/* The loader has written to the code of such a library, so its pages differ from its file. */
static bool has_text_relocations(const struct dl_phdr_info *library)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)start_of(library, &library->dlpi_phdr[i]);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_TEXTREL ||
                (entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_TEXTREL))
                return true;
    }
    return false;
}

static int unmap_read_only_pages(struct dl_phdr_info *library, size_t size, void *context)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    size_t count = has_text_relocations(library) ? 0 : library->dlpi_phnum;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; count-- > 0; segment++) {
        /* A partial page at either end may be shared with a writable segment. */
        char *start = start_of(library, segment);
        size_t skipped = (page - (uintptr_t)start % page) % page;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && segment->p_filesz > skipped)
            madvise(start + skipped, (segment->p_filesz - skipped) / page * page, MADV_DONTNEED);
    }
    return 0;
}

void idle_memory_release(void)
{
    malloc_trim(0);
    dl_iterate_phdr(unmap_read_only_pages, NULL);
}
