#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>

#include "artifacts/store/content.h"
#include "base/os/dir.h"

struct error problem;

void assert_not_failed(int result, const char *call)
{
    if (result < 0)
        fail_msg("%s: %s", call, problem.message);
}

int fixture_up(void **state)
{
    static struct fixture fixture;
    fixture = (struct fixture){.path = "/var/tmp/outseal-unit-XXXXXX"};
    assert_non_null(mkdtemp(fixture.path));
    fixture.dir = dir_open(AT_FDCWD, fixture.path);
    char store[80];
    snprintf(store, sizeof store, "%s/store", fixture.path);
    assert_ok(store_open(store, &fixture.store, &problem));
    *state = &fixture;
    return 0;
}

int fixture_down(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    fd_close(&fixture->dir);
    return dir_remove(AT_FDCWD, fixture->path);
}

static int keep_first(void *value, int count, char **columns, char **names)
{
    *(int64_t *)value = columns[0] ? strtoll(columns[0], NULL, 10) : 0;
    return 0;
}

int64_t fixture_sql(struct fixture *fixture, const char *sql)
{
    char path[96];
    sqlite3 *db;
    int64_t value = 0;
    snprintf(path, sizeof path, "%s/store/store.db", fixture->path);
    assert_ok(content_flush(fixture->store, &problem));
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, keep_first, &value, NULL), SQLITE_OK);
    sqlite3_close(db);
    return value;
}

void fixture_noise(struct buffer *to, size_t size, uint64_t seed)
{
    for (size_t end = to->size + size; to->size < end; seed++) {
        struct digest block = digest_of(&seed, sizeof seed);
        buffer_append(to, &block, end - to->size < sizeof block ? end - to->size : sizeof block);
    }
}

struct tree_entry fixture_file(struct fixture *fixture, const char *name, const char *text)
{
    struct object object;
    assert_ok(object_put(fixture->store, text, strlen(text), &object, &problem));
    return (struct tree_entry){name, NODE_FILE, 0644, object.digest, object.size, .mtime = {7, 9}};
}

struct tree_entry fixture_folder(struct fixture *fixture, const char *name,
                                 const struct tree_entry *entries)
{
    OWNED_BUFFER node = {0};
    struct tree_entry folder = {name, NODE_FOLDER, .mode = 0755};
    tree_start(&node);
    for (; entries->name; entries++)
        tree_add(&node, entries);
    assert_ok(tree_save(fixture->store, &node, &folder.digest, &problem));
    return folder;
}
