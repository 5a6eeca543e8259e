/* Parses, stores and describes a run's inputs, which the code sees as read-only files in /inbox. An
 * input is a file of the host, an upload, a download from a URL, or a file of an earlier step. The
 * inputs are stored and hashed first, and /inbox is made from the store, so the code reads exactly
 * the bytes that the run's signed record names. */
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
    const char *source;               /* a borrowed PATH, URL or @REF, or empty */
    const struct uploaded_file *sent; /* borrowed, and set if `source` is empty */
    json_t *description;              /* for the receipt; NULL until it is stored */
    struct tree_entry stored;
    struct entry_link from;
    bool is_operators; /* A server's operator gave it, so the caller's scope does not apply. */
};

/* Zeroed, the list is empty. */
struct inputs {
    struct buffer all; /* of struct input, sorted by name */
    bool takes_all;    /* a folder's ignored files and credentials are included */
};

void inputs_free(struct inputs *inputs);

/* `given` lists NAME=PATH, NAME=URL and NAME=@REF[:PATH]. Each URL is added to `grants`. A server's
 * caller may not name a path of the host, and can send files instead. `sent` holds those files, or
 * is NULL. */
int inputs_parse(const struct buffer *given, const struct uploaded *sent, struct grants *grants,
                 const struct policy *policy, struct inputs *inputs, struct error *err);
/* Does the same for the inputs that a server's operator gives to every run. Call this first. */
int inputs_parse_operators(const struct buffer *given, struct grants *grants,
                           const struct policy *policy, struct inputs *inputs, struct error *err);
/* Appends to a list of strings each part of the inputs' names and sources that will be signed. */
void inputs_list_signed(const struct inputs *inputs, struct buffer *texts);
/* Fails if the input names a path or a REF that does not exist. */
int inputs_check_exists(const struct broker *broker, const struct input *input, struct error *err);
/* Stores every input that is not a URL. The receipt does not record a path of the host. */
int inputs_store(const struct broker *broker, struct inputs *inputs, struct skipped *skipped,
                 struct error *err);
/* Downloads and stores the URL inputs, which share one timeout and one disk quota. */
int inputs_download(const struct broker *broker, struct inputs *inputs, struct egress *egress,
                    const struct limits *limits, struct error *err);
/* Sets the entry's inputs and inbox to the inputs that have been stored so far. `description` gets
 * a JSON array that describes them. */
int inputs_seal(const struct broker *broker, const struct inputs *inputs, struct entry *entry,
                json_t **description, struct error *err);
/* Does what inputs_seal does, but with the stored inputs and stdin of the run that is replayed. */
int inputs_repeat(const struct broker *broker, const struct entry *original, struct entry *entry,
                  json_t **description, struct error *err);
