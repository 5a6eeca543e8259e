#include "broker/cache/eviction.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/store/chunker.h"
#include "base/os/disk.h"
#include "broker/cache/unpacked_image.h"
#include "broker/core/cache_folder.h"
#include "broker/core/lock.h"

enum {
    BYTES_PER_ENTRY = 4096, /* for its inode, its record in the index and its last block */
    /* Sizes are rounded up to this share of the bound, which also bounds how many there are. */
    SHARES = 1024,
    /* A writer may have this much on its way to the disk. */
    HEADROOM_BYTES = 24 * 1024 * 1024,
    HEADROOM_INODES = 16,
    LEAST_COUNTDOWN = 4,
    MOST_COUNTDOWN = 256,
};

struct note {
    uint64_t bytes;
    uint64_t bound; /* that it was last held against */
    struct timespec used;
    struct digest tree;
};

struct resident {
    struct digest_text name;
    bool image;
    bool unwanted;
    struct note note;
};

static uint64_t shares_of(uint64_t bytes, uint64_t bound)
{
    uint64_t share = bound / SHARES;
    return share == 0 || bytes > bound ? SHARES + 1 : bytes / share + 1;
}

static bool read_note(int dir, const char *name, struct note *note)
{
    OWNED_FD file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && io_read(file, note, sizeof *note) == sizeof *note;
}

static bool write_note(int dir, const char *name, struct note note, uint64_t bound)
{
    note.bound = bound;
    clock_gettime(CLOCK_REALTIME, &note.used);
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file >= 0 && io_write(file, &note, sizeof note) == 0)
        return true;
    dir_remove(dir, name);
    return false;
}

bool cache_note(int dir, const char *name, const struct dir_usage *usage, const struct digest *tree,
                uint64_t bound)
{
    struct note old;
    struct note note = {usage->bytes + (usage->entries + 1) * BYTES_PER_ENTRY, .tree = *tree};
    bool known = read_note(dir, name, &old);
    if (!known)
        dir_remove(dir, name);
    return !write_note(dir, name, note, bound) || !known || old.bound != bound ||
           shares_of(note.bytes, bound) > shares_of(old.bytes, bound);
}

bool cache_note_use(int dir, const char *name, uint64_t bound)
{
    struct note note;
    return !read_note(dir, name, &note) || !write_note(dir, name, note, bound) ||
           note.bound != bound;
}

/* One that has no note is of an unknown size. A note with no folder is that of a live run's. */
static void list_residents(int folder, bool images, const struct digest_set *kept,
                           struct buffer *all)
{
    OWNED(digest_set_free) struct digest_set met = {0};
    OWNED_STREAM *stream = folder < 0 ? NULL : dir_stream(folder);
    for (const struct dirent *entry; stream && (entry = dir_next(stream));) {
        struct resident one = {.image = images};
        struct digest digest;
        snprintf(one.name.text, sizeof one.name.text, "%.*s", (int)strcspn(entry->d_name, "."),
                 entry->d_name);
        if (!digest_parse(one.name.text, &digest) ||
            digest_set_add(&met, &digest, &(struct error){0}) <= 0)
            continue;
        struct cache_name note =
            cache_name(one.name.text, images ? "/" UNPACKED_NOTE : CACHE_NOTE_ENDING);
        if (!read_note(folder, note.text, &one.note)) {
            one.unwanted = true;
            one.note = (struct note){0};
        }
        one.unwanted |= kept && !images && !digest_set_has(kept, &one.note.tree);
        buffer_append(all, &one, sizeof one);
    }
}

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct resident *)left)->note.used;
    const struct timespec *b = &((const struct resident *)right)->note.used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return a->tv_nsec > b->tv_nsec ? -1 : a->tv_nsec < b->tv_nsec;
}

/* It is moved out as a run would move it, so no run can get half of it, and if this process dies
 * the next one removes the rest. */
static bool remove_outbox(const struct broker *broker, int channels, const char *name)
{
    struct error ignored;
    struct entry_link as;
    struct stat status;
    entry_new_id(&as);
    OWNED_FD alive = lock_run(broker, as.id, &ignored);
    OWNED_FD runs = cache_open(broker, CACHE_RUNS, &ignored);
    OWNED_FD movable = dir_open_forced(channels, name, S_IRWXU, &status);
    dir_remove(channels, cache_name(name, CACHE_INDEX_ENDING).text);
    dir_remove(channels, cache_name(name, CACHE_NOTE_ENDING).text);
    return movable >= 0 && alive >= 0 && renameat(channels, name, runs, as.id) == 0 &&
           dir_remove(runs, as.id) == 0;
}

/* If a run is using it, that run trims again when it ends. */
static bool remove_image(const struct broker *broker, int images, const char *name)
{
    if (unpacked_remove(broker, name))
        return true;
    cache_note_use(images, cache_name(name, "/" UNPACKED_NOTE).text, CACHE_UNCHECKED);
    return false;
}

struct residents {
    int channels;
    int images;
    struct buffer all; /* of struct resident, newest first */
};

static void residents_free(struct residents *residents)
{
    fd_close(&residents->channels);
    fd_close(&residents->images);
    buffer_free(&residents->all);
}

static struct residents residents_find(const struct broker *broker, const struct digest_set *kept)
{
    struct residents found = {
        .channels = dir_open(store_dir(broker->store), "cache/" CACHE_CHANNELS),
        .images = dir_open(store_dir(broker->store), "cache/" CACHE_IMAGES),
    };
    list_residents(found.channels, false, kept, &found.all);
    list_residents(found.images, true, kept, &found.all);
    if (found.all.size > 0)
        qsort(found.all.data, found.all.size / sizeof(struct resident), sizeof(struct resident),
              newest_first);
    return found;
}

static bool evict(const struct broker *broker, const struct residents *residents,
                  const struct resident *one)
{
    return one->image ? remove_image(broker, residents->images, one->name.text)
                      : remove_outbox(broker, residents->channels, one->name.text);
}

uint64_t cache_trim(const struct broker *broker, uint64_t bound, const struct digest_set *kept)
{
    OWNED(residents_free) struct residents residents = residents_find(broker, kept);
    uint64_t taken = 0;
    uint64_t removed = 0;
    BUFFER_EACH (const struct resident, one, &residents.all) {
        uint64_t shares = shares_of(one->note.bytes, bound);
        if (!one->unwanted && taken + shares <= SHARES)
            taken += shares;
        else if (evict(broker, &residents, one))
            removed += one->note.bytes;
    }
    return removed;
}

/* A disk that cannot be measured is taken to have room, and the write that follows will tell. */
static struct disk measure(const struct broker *broker)
{
    struct disk disk = {.free_bytes = INT64_MAX};
    disk_measure(store_dir(broker->store), &disk, &(struct error){0});
    return disk;
}

static bool has_room(struct disk disk, uint64_t bytes)
{
    return disk.free_bytes >= disk.reserve_bytes + bytes &&
           (disk.reserve_inodes == 0 || disk.free_inodes >= disk.reserve_inodes + HEADROOM_INODES);
}

bool cache_make_room(const struct broker *broker, uint64_t bytes)
{
    if (has_room(measure(broker), bytes))
        return false;
    OWNED(residents_free) struct residents residents = residents_find(broker, NULL);
    const struct resident *all = (const struct resident *)residents.all.data;
    bool removed = false;
    for (size_t i = residents.all.size / sizeof *all; i-- > 0 && !has_room(measure(broker), bytes);)
        removed |= evict(broker, &residents, &all[i]);
    return removed;
}

bool cache_free_disk(const struct broker *broker, uint64_t bytes)
{
    struct disk disk = measure(broker);
    uint64_t wanted = disk.free_bytes + bytes;
    return cache_make_room(broker, wanted > disk.reserve_bytes ? wanted - disk.reserve_bytes : 0);
}

bool cache_watch_room(const struct broker *broker, atomic_uint *countdown)
{
    unsigned left = *countdown;
    if (left > 0) {
        *countdown = left - 1;
        return true;
    }
    cache_make_room(broker, HEADROOM_BYTES);
    struct disk disk = measure(broker);
    if (disk.free_bytes < disk.reserve_bytes)
        return false;
    uint64_t chunks = (disk.free_bytes - disk.reserve_bytes) / CHUNK_MAX / 16;
    *countdown = chunks < MOST_COUNTDOWN ? (unsigned)chunks + LEAST_COUNTDOWN : MOST_COUNTDOWN;
    return true;
}
