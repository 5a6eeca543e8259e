/* A run's inputs. They are stored and hashed first, and the inbox is made from the store, so the
 * code reads the very bytes that its receipt names. */
#pragma once

#include "artifacts/tree/skipped.h"
#include "broker/channel/uploaded_files.h"
#include "broker/grants/grants.h"
#include "net/egress/egress.h"

enum {
    INPUTS_MAX = 256,
};

struct input {
    char name[INPUT_NAME_MAX + 1];
    const char *source;               /* borrowed, */
    const struct uploaded_file *sent; /* as is this, which is set if the source is empty */
    json_t *description;              /* its description for the request, once it is stored */
    struct tree_entry stored;
    struct entry_link from;
};

/* Zeroed is none. */
struct inputs {
    struct buffer all; /* of struct input, by name */
    bool takes_all;    /* a folder's ignored files and credentials are taken too */
};

void inputs_free(struct inputs *inputs);

/* `given` lists NAME=PATH, NAME=URL and NAME=@REF[:PATH]. Each URL is added to `grants`. A token
 * can name no path of the host, and may have `sent` files instead, which is NULL if it has not. */
int inputs_parse(const struct buffer *given, const struct uploaded *sent, struct grants *grants,
                 const struct policy *policy, struct inputs *inputs, struct error *err);
/* Appends to a list of strings all of what was given that the receipt will have. */
void inputs_list_signed(const struct inputs *inputs, struct buffer *texts);
/* Stores all but the URLs. A host's paths stay out of the receipt. */
int inputs_store(const struct broker *broker, struct inputs *inputs, struct skipped *skipped,
                 struct error *err);
/* Stores the URLs, within one timeout and one outbox's size between them. */
int inputs_download(const struct broker *broker, struct inputs *inputs, struct egress *egress,
                    const struct limits *limits, struct error *err);
/* Sets the entry's inputs and inbox to those stored so far, and `asked` to their descriptions. */
int inputs_seal(const struct broker *broker, const struct inputs *inputs, struct entry *entry,
                json_t **description, struct error *err);
/* The same, with the stored inputs and stdin of an earlier run. */
int inputs_repeat(const struct broker *broker, const struct entry *original, struct entry *entry,
                  json_t **description, struct error *err);
