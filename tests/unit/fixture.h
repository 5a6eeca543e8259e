/* Gives each unit test a fresh store, which is Outseal's database, in a folder of its own. It also
 * has assertions on a call's error, and helpers that store files and folders, make repeatable
 * random bytes, and edit the database directly. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "artifacts/tree/tree.h"

struct fixture {
    char path[64];
    int dir; /* This folder holds "store", and whatever the test makes. */
    struct store *store;
};

int fixture_up(void **state);
int fixture_down(void **state);
#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_up, fixture_down)

extern struct error problem;

#define assert_ok(call) assert_not_failed((call), #call)
#define assert_fails(call, wanted) \
    do { \
        assert_int_equal((call), -1); \
        assert_int_equal(problem.kind, wanted); \
    } while (0)

void assert_not_failed(int result, const char *call);

/* Edits the database behind the store's back, and returns the first value of the last query. */
int64_t fixture_sql(struct fixture *fixture, const char *sql);
void fixture_noise(struct buffer *to, size_t size, uint64_t seed);

struct tree_entry fixture_file(struct fixture *fixture, const char *name, const char *text);
/* `entries` must be sorted, and must end with a zeroed entry. */
struct tree_entry fixture_folder(struct fixture *fixture, const char *name,
                                 const struct tree_entry *entries);
#define FOLDER(fixture, name, ...) \
    fixture_folder(fixture, name, (struct tree_entry[]){__VA_ARGS__, {0}})
