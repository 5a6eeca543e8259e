/* An artifact that is made while its files are first read, so that they need not be read back.
 *
 * What goes in an artifact is known only once the state is. So a forecast is a guess, and is used
 * only if its members prove to be exactly those of the difference. A wrong one costs time, and may
 * leave a few rows for gc. */
#pragma once

#include "artifacts/tar/artifact.h"
#include "artifacts/tar/tar_writer.h"

/* It must not move once started. */
struct forecast {
    struct object_writer records;
    struct packer packer;
    struct hasher listing;
    struct buffer last;
    bool spoiled;
};

#define OWNED_FORECAST OWNED(forecast_free) struct forecast

void forecast_start(struct forecast *forecast, struct store *store);
void forecast_free(struct forecast *forecast);

/* Changes come as diff_states gives them. These two take NULL for no forecast. */
int forecast_add(struct forecast *forecast, const struct change *change, struct error *err);
/* Stores an open file, whose entry has all but its digest, and may have the wrong size. */
int forecast_add_file(struct forecast *forecast, struct store *store, const struct change *change,
                      int file, struct object *body, struct error *err);

/* As tar_store, by the forecast if that was right. */
int forecast_store(struct forecast *forecast, const struct digest *before,
                   const struct digest *after, struct object *tar, struct error *err);
