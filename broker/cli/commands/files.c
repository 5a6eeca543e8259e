/* Implements the commands `ls`, `cat`, `get` and `tar`. */
#include <inttypes.h>

#include "artifacts/receipt/state_tree.h"
#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/entry_text.h"
#include "broker/cli/output.h"
#include "broker/view/describe.h"
#include "broker/view/describe_cell.h"
#include "broker/view/retrieve.h"

struct listing {
    struct output_list rows;
    struct read_request read;
};

/* Sets the request's tree from --tree, and has the backend fetch what the read needs. */
static int prefetch(const struct broker *broker, const struct arguments *arguments,
                    struct read_request *read, struct error *err)
{
    if (state_tree_parse(arguments_value(arguments, "tree"), &read->tree, err) < 0)
        return -1;
    return broker->backend->prefetch(broker, read, err);
}

static int list_briefly(void *context, const char *path, const struct tree_entry *entry,
                        struct error *err)
{
    struct listing *listing = context;
    if (listing->rows.json)
        return output_list_add(&listing->rows, describe_file(path, entry), err);
    output_line(stdout, "%s", entry->name);
    return 0;
}

static int list_long(void *listing, const char *path, const struct tree_entry *entry,
                     struct error *err)
{
    if (entry->type == NODE_FILE)
        output_line(stdout, "file   %04o %12" PRIu64 "  %.19sZ  %s%s", entry->mode, entry->size,
                    clock_format(entry->mtime).text, entry->name,
                    entry_text_whiteout_note(((struct listing *)listing)->read.tree, entry->name));
    else if (entry->type == NODE_FOLDER)
        output_line(stdout, "folder %04o %34s  %s", entry->mode, "", entry->name);
    else
        output_line(stdout, "link   %39s  %s -> %s", "", entry->name, entry->target);
    return 0;
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    const char *where = arguments_operand(arguments, 0);
    struct listing listing = {.rows.json = arguments_has(arguments, "json"),
                              .read = {.part = READ_PACK_LISTING, .where = where}};
    bool long_format = arguments_has(arguments, "long") && !listing.rows.json;
    if (prefetch(broker, arguments, &listing.read, err) < 0 ||
        retrieve_listing(broker, where, listing.read.tree, long_format ? list_long : list_briefly,
                         &listing, err) < 0)
        return -1;
    output_list_end(&listing.rows);
    return 0;
}

static const struct flag ls_flags[] = {
    {"long", NULL, "Show types, modes, sizes and times", .letter = 'l'},
    FLAG_TREE,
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

static int cat_cell_output(const struct broker *broker, const char *ref, const char *index,
                           const struct sink *to, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER where = {0};
    struct object output;
    if (ref_resolve(broker, ref, &entry, err) < 0)
        return -1;
    buffer_printf(&where, "%s:%s", entry.self.id, index);
    struct read_request read = {.part = READ_PACK_CELL_OUTPUT, .where = where.data};
    if (buffer_check(&where, err) < 0 || broker->backend->prefetch(broker, &read, err) < 0 ||
        describe_cell_find_output(broker, &entry, index, &output, err) < 0)
        return -1;
    return object_read(broker->store, &output.digest, to, err);
}

static int cat(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED(output_stream_close) struct output_stream stream;
    struct sink sink = output_stream_open(&stream, STDOUT_FILENO, -1);
    struct read_request read = {.part = READ_PACK_FILE, .where = arguments_operand(arguments, 0)};
    if (arguments_has(arguments, "output"))
        return cat_cell_output(broker, read.where, arguments_value(arguments, "output"), &sink,
                               err);
    if (prefetch(broker, arguments, &read, err) < 0)
        return -1;
    return retrieve_bytes(broker, read.where, read.tree, &sink, err);
}

static const struct flag cat_flags[] = {
    FLAG_TREE,
    {"output", "N", .help = "Print what the cell REF displayed; its outputs count from 0"},
    {0},
};

const struct command command_cat = {
    .name = "cat",
    .operands = "REF:PATH|sha256:HEX",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a file, or anything stored under a digest",
    .details = "Control characters are escaped if stdout is a terminal, and only then.\n",
    .flags = cat_flags,
    .execute = cat,
    .remote = REMOTE_WORKS,
};

static int get(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_SKIPPED unsafe = {0};
    struct read_request read = {.part = READ_PACK_TREE, .where = arguments_operand(arguments, 0)};
    if (prefetch(broker, arguments, &read, err) < 0 ||
        retrieve_files(broker, read.where, read.tree, arguments_operand(arguments, 1),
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
    FLAG_TREE,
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
    enum state_tree tree;
    if (state_tree_parse(arguments_value(arguments, "tree"), &tree, err) < 0)
        return -1;
    if (stream.terminal)
        return error_set(err, ERROR_INVALID,
                         "a tar is not for a terminal; add '> FILE' or '| tar t'");
    /* The reader of a pipe may be printing on the same terminal. */
    if (fstat(STDOUT_FILENO, &out) == 0 && S_ISREG(out.st_mode))
        broker_phase(broker, "writing");
    const char *ref = arguments_operand(arguments, 0);
    return broker->backend->tar(broker, ref, arguments_has(arguments, "state"), tree, &sink, err);
}

static const struct flag tar_flags[] = {
    {"state", .help = "The whole outbox, or with --tree that tree, in place of the artifact"},
    FLAG_TREE,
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
