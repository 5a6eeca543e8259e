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
    BYTES_PER_ENTRY = 4096, /* a file's inode, its record in the stat cache and its last block */
    /* The bound is divided into this many shares, and each size is rounded up to whole shares. That
     * also limits the number of cached items. */
    SHARES = 1024,
    /* A writer may have this much on its way to the disk. */
    HEADROOM_BYTES = 24 * 1024 * 1024,
    HEADROOM_INODES = 16,
    MIN_COUNTDOWN = 4,
    MAX_COUNTDOWN = 256,
};

struct cache_note {
    uint64_t bytes;
    uint64_t bound; /* the bound against which the cache was last checked */
    struct timespec used;
    struct digest tree;
};

struct cached_item {
    struct digest_text name;
    bool image;
    bool unwanted;
    struct cache_note note;
};

static uint64_t shares_of(uint64_t bytes, uint64_t bound)
{
    uint64_t share = bound / SHARES;
    return share == 0 || bytes > bound ? SHARES + 1 : bytes / share + 1;
}

static bool read_note(int dir, const char *name, struct cache_note *note)
{
    OWNED_FD file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && io_read(file, note, sizeof *note) == sizeof *note;
}

static bool write_note(int dir, const char *name, struct cache_note note, uint64_t bound)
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
    struct cache_note old;
    struct cache_note note = {.bytes = usage->bytes + (usage->entries + 1) * BYTES_PER_ENTRY,
                              .tree = *tree};
    bool known = read_note(dir, name, &old);
    if (!known)
        dir_remove(dir, name);
    return !write_note(dir, name, note, bound) || !known || old.bound != bound ||
           shares_of(note.bytes, bound) > shares_of(old.bytes, bound);
}

bool cache_note_use(int dir, const char *name, uint64_t bound)
{
    struct cache_note note;
    return !read_note(dir, name, &note) || !write_note(dir, name, note, bound) ||
           note.bound != bound;
}

/* An item without a note has an unknown size, and is evicted. A note without a folder belongs to a
 * working copy that a run is using. */
static void list_items(int folder, bool images, const struct digest_set *kept, struct buffer *all)
{
    OWNED(digest_set_free) struct digest_set seen = {0};
    OWNED_DIR_STREAM *stream = folder < 0 ? NULL : dir_stream(folder);
    for (const struct dirent *entry; stream && (entry = dir_next(stream));) {
        struct cached_item item = {.image = images};
        struct digest digest;
        snprintf(item.name.text, sizeof item.name.text, "%.*s", (int)strcspn(entry->d_name, "."),
                 entry->d_name);
        if (!digest_parse(item.name.text, &digest) ||
            digest_set_add(&seen, &digest, &(struct error){0}) <= 0)
            continue;
        struct cache_name note =
            cache_name(item.name.text, images ? "/" UNPACKED_NOTE : CACHE_NOTE_ENDING);
        if (!read_note(folder, note.text, &item.note)) {
            item.unwanted = true;
            item.note = (struct cache_note){0};
        }
        item.unwanted |= kept && !images && !digest_set_has(kept, &item.note.tree);
        buffer_append(all, &item, sizeof item);
    }
}

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct cached_item *)left)->note.used;
    const struct timespec *b = &((const struct cached_item *)right)->note.used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return a->tv_nsec > b->tv_nsec ? -1 : a->tv_nsec < b->tv_nsec;
}

/* The copy is first moved out of the cache, just as a run would move it. So no run can get half
 * of the copy, and if this process dies the next process removes the rest. */
static bool remove_working_copy(const struct broker *broker, int channels, const char *name)
{
    struct error ignored;
    struct entry_link run;
    struct stat status;
    entry_new_id(&run);
    OWNED_FD alive = lock_run(broker, run.id, &ignored);
    OWNED_FD runs = cache_open(broker, CACHE_RUNS, &ignored);
    OWNED_FD movable = dir_open_forced(channels, name, S_IRWXU, &status);
    dir_remove(channels, cache_name(name, CACHE_INDEX_ENDING).text);
    dir_remove(channels, cache_name(name, CACHE_NOTE_ENDING).text);
    return movable >= 0 && alive >= 0 && renameat(channels, name, runs, run.id) == 0 &&
           dir_remove(runs, run.id) == 0;
}

/* If a run is using the image, that run trims the cache again when it ends. */
static bool remove_image(const struct broker *broker, int images, const char *name)
{
    if (unpacked_remove(broker, name))
        return true;
    cache_note_use(images, cache_name(name, "/" UNPACKED_NOTE).text, CACHE_UNCHECKED);
    return false;
}

struct cached_items {
    int channels;
    int images;
    struct buffer all; /* of struct cached_item, newest first */
};

static void cached_items_free(struct cached_items *items)
{
    fd_close(&items->channels);
    fd_close(&items->images);
    buffer_free(&items->all);
}

static struct cached_items cached_items_find(const struct broker *broker,
                                             const struct digest_set *kept)
{
    struct cached_items found = {
        .channels = dir_open(store_dir(broker->store), "cache/" CACHE_CHANNELS),
        .images = dir_open(store_dir(broker->store), "cache/" CACHE_IMAGES),
    };
    list_items(found.channels, false, kept, &found.all);
    list_items(found.images, true, kept, &found.all);
    buffer_sort(&found.all, sizeof(struct cached_item), newest_first);
    return found;
}

static bool evict(const struct broker *broker, const struct cached_items *items,
                  const struct cached_item *item)
{
    return item->image ? remove_image(broker, items->images, item->name.text)
                       : remove_working_copy(broker, items->channels, item->name.text);
}

uint64_t cache_trim(const struct broker *broker, uint64_t bound, const struct digest_set *kept)
{
    OWNED(cached_items_free) struct cached_items items = cached_items_find(broker, kept);
    uint64_t taken = 0;
    uint64_t removed = 0;
    BUFFER_EACH (const struct cached_item, item, &items.all) {
        uint64_t shares = shares_of(item->note.bytes, bound);
        if (!item->unwanted && taken + shares <= SHARES)
            taken += shares;
        else if (evict(broker, &items, item))
            removed += item->note.bytes;
    }
    return removed;
}

/* A disk that cannot be measured is assumed to have room. If it has none, the next write fails. */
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
    OWNED(cached_items_free) struct cached_items items = cached_items_find(broker, NULL);
    const struct cached_item *all = (const struct cached_item *)items.all.data;
    bool removed = false;
    for (size_t i = items.all.size / sizeof *all; i-- > 0 && !has_room(measure(broker), bytes);)
        removed |= evict(broker, &items, &all[i]);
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
    *countdown = chunks < MAX_COUNTDOWN ? (unsigned)chunks + MIN_COUNTDOWN : MAX_COUNTDOWN;
    return true;
}
