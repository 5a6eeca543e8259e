/* Implements the commands `ls`, `cat`, `get`, `tar` and `diff`. */
#include <inttypes.h>

#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/view/describe.h"
#include "broker/view/retrieve.h"

static int list_briefly(void *listing, const char *path, const struct tree_entry *entry,
                        struct error *err)
{
    if (((struct output_list *)listing)->json)
        return output_list_add(listing, describe_file(path, entry), err);
    output_line(stdout, "%s", entry->name);
    return 0;
}

static int list_long(void *listing, const char *path, const struct tree_entry *entry,
                     struct error *err)
{
    if (entry->type == NODE_FILE)
        output_line(stdout, "file   %04o %12" PRIu64 "  %.19sZ  %s", entry->mode, entry->size,
                    clock_format(entry->mtime).text, entry->name);
    else if (entry->type == NODE_FOLDER)
        output_line(stdout, "folder %04o %34s  %s", entry->mode, "", entry->name);
    else
        output_line(stdout, "link   %39s  %s -> %s", "", entry->name, entry->target);
    return 0;
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    bool long_format = arguments_has(arguments, "long") && !listing.json;
    const char *where = arguments_operand(arguments, 0);
    if (broker->backend->prefetch(broker, READ_PACK_LISTING, where, NULL, err) < 0 ||
        retrieve_listing(broker, where, long_format ? list_long : list_briefly, &listing, err) < 0)
        return -1;
    output_list_end(&listing);
    return 0;
}

static const struct flag ls_flags[] = {
    {"long", NULL, "Show types, modes, sizes and times", .letter = 'l'},
    FLAG_JSON,
    {0},
};

const struct command command_ls = {
    .name = "ls",
    .operands = "REF[:PATH]",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "List a folder of a state",
    .flags = ls_flags,
    .execute = list,
    .remote = REMOTE_WORKS,
};

static int cat(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED(output_stream_close) struct output_stream stream;
    struct sink sink = output_stream_open(&stream, STDOUT_FILENO, -1);
    const char *where = arguments_operand(arguments, 0);
    if (broker->backend->prefetch(broker, READ_PACK_FILE, where, NULL, err) < 0)
        return -1;
    return retrieve_bytes(broker, where, &sink, err);
}

const struct command command_cat = {
    .name = "cat",
    .operands = "REF:PATH|sha256:HEX",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a file, or anything stored under a digest",
    .details = "Control characters are escaped if stdout is a terminal, and only then.\n",
    .execute = cat,
    .remote = REMOTE_WORKS,
};

static int get(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_SKIPPED unsafe = {0};
    const char *where = arguments_operand(arguments, 0);
    if (broker->backend->prefetch(broker, READ_PACK_TREE, where, NULL, err) < 0 ||
        retrieve_files(broker, where, arguments_operand(arguments, 1),
                       arguments_has(arguments, "unsafe-links") ? NULL : &unsafe, err) < 0)
        return -1;
    uint64_t unnamed = unsafe.count;
    for (const char *path = NULL, *why = NULL; skipped_next(&unsafe, &path, &why); unnamed--)
        output_line(stderr,
                    "outseal: warning: left out the link %s, which may lead outside; "
                    "--unsafe-links makes it",
                    path);
    if (unnamed > 0)
        output_line(stderr, "outseal: warning: left out %" PRIu64 " more links", unnamed);
    return 0;
}

static const struct flag get_flags[] = {
    {"unsafe-links", .help = "Also make the links that may lead outside DIR"},
    {0},
};

const struct command command_get = {
    .name = "get",
    .operands = "REF[:PATH] DIR",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Copy files out of a state",
    .details = "DIR must be new or empty. It gets a folder's contents, or the one file.\n"
               "To save a file under another name: outseal cat REF:PATH > FILE\n",
    .flags = get_flags,
    .execute = get,
    .remote = REMOTE_WORKS,
};

static int tar(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED(output_stream_close) struct output_stream stream;
    struct sink sink = output_stream_open(&stream, STDOUT_FILENO, -1);
    struct stat out;
    if (stream.terminal)
        return error_set(err, ERROR_INVALID,
                         "a tar is not for a terminal; add '> FILE' or '| tar t'");
    /* The reader of a pipe may be printing on the same terminal. */
    if (fstat(STDOUT_FILENO, &out) == 0 && S_ISREG(out.st_mode))
        broker_phase(broker, "writing");
    const char *ref = arguments_operand(arguments, 0);
    return broker->backend->tar(broker, ref, arguments_has(arguments, "state"), &sink, err);
}

static const struct flag tar_flags[] = {
    {"state", .help = "The whole outbox, in place of the signed artifact"},
    {0},
};

const struct command command_tar = {
    .name = "tar",
    .operands = "REF",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print the signed tar of what REF added or changed",
    .details = "Its links are as the code made them. 'outseal get' is the careful way to unpack.\n",
    .flags = tar_flags,
    .execute = tar,
    .remote = REMOTE_WORKS,
};

static int print_change(void *listing, const struct change *change, struct error *err)
{
    if (((struct output_list *)listing)->json)
        return output_list_add(listing, describe_change(change), err);
    output_line(stdout, "%-8s  %s%s", diff_kind_name(change->kind), change->path,
                change->entry->type == NODE_FOLDER ? "/" : "");
    return 0;
}

static int diff(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    if (broker->backend->prefetch(broker, READ_PACK_CHANGES, arguments_operand(arguments, 1),
                                  arguments_operand(arguments, 0), err) < 0 ||
        retrieve_changes(broker, arguments_operand(arguments, 0), arguments_operand(arguments, 1),
                         print_change, &listing, err) < 0)
        return -1;
    output_list_end(&listing);
    return 0;
}

const struct command command_diff = {
    .name = "diff",
    .operands = "REF REF",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "List what differs between two states",
    .details = "A file whose mtime alone differs is not listed.\n",
    .flags = json_only,
    .execute = diff,
    .remote = REMOTE_WORKS,
};
