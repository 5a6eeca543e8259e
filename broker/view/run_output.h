/* Reads the stdout and stderr of a run, whether the run has ended or is live in any process that
 * uses the store. */
#pragma once

#include "broker/core/broker.h"

/* Says where one of the two streams goes, and how many of its bytes have gone there. */
struct output_position {
    struct sink to;
    uint64_t done;
};

/* Writes the rest of an entry's stored output. */
int run_output_write(const struct broker *broker, const struct entry *entry,
                     struct output_position streams[static 2], struct error *err);
/* Writes what a live run has added to one stream. Once the stream has reached the run's --log-size,
 * this gives no more, because the record of it is being overwritten. */
int run_output_write_live(const struct broker *broker, const struct entry *intent, size_t which,
                          struct output_position *stream, struct error *err);
/* Writes the output of the run with this whole id, which was live a moment ago. With `follows`, it
 * goes on until the run has ended. */
int run_output_follow(const struct broker *broker, const char *id, bool follows,
                      struct output_position streams[static 2], struct error *err);
/* Fails if a run that was being followed has ended in such a way that nothing signs its output. */
int run_output_check_signed(const struct entry *run, struct error *err);
