/* A run's inputs. They are stored and hashed first, and the inbox is made from the store, so the
 * code reads the very bytes that its receipt names. */
#pragma once

#include "artifacts/skipped.h"
#include "broker/broker.h"

enum {
    INPUTS_MAX = 256,
};

/* `given` lists NAME=PATH and NAME=@REF[:PATH]. Fills the entry's inputs and inbox, and `asked`
 * with a description of each for the request. A host's paths stay out of the receipt. */
int inputs_store(const struct broker *broker, const struct buffer *given, struct entry *entry,
                 json_t **asked, struct skipped *skipped, struct error *err);
/* The same, with the stored inputs and stdin of an earlier run. */
int inputs_repeat(const struct broker *broker, const struct entry *original, struct entry *entry,
                  json_t **asked, struct error *err);
