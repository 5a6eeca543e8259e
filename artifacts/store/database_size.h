/* Measures how much disk space a store's database takes. */
#pragma once

#include "artifacts/store/store.h"

/* Returns the combined size in bytes of store.db and its write-ahead log. */
uint64_t database_size(const struct store *store);
