#include "artifacts/receipt/checkpoint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/crypto/signed_note.h"
#include "base/base64.h"
#include "base/text.h"

static void append_hash(struct buffer *to, const struct digest *hash)
{
    base64_append(to, hash, sizeof *hash);
    buffer_printf(to, "\n");
}

static void append_text(struct buffer *to, const struct checkpoint *checkpoint)
{
    buffer_printf(to, CHECKPOINT_NAME_PREFIX "%s\n%" PRIu64 "\n", checkpoint->origin,
                  checkpoint->head.size);
    append_hash(to, &checkpoint->head.root);
}

int checkpoint_sign(const struct checkpoint *checkpoint, const struct signing_key *key,
                    struct buffer *note, struct error *err)
{
    append_text(note, checkpoint);
    return signed_note_sign(note, key, err);
}

/* Each format in this file has only one valid spelling. A reader therefore parses loosely, writes
 * the result out again, and compares the two texts. */
int checkpoint_open(const struct buffer *note, const struct keyring *trusted,
                    struct checkpoint *checkpoint, struct error *err)
{
    OWNED_BUFFER text = {0};
    OWNED_BUFFER again = {0};
    char size[20];
    char root[45];
    if (signed_note_open(note, trusted, &text, &checkpoint->signer, err) < 0)
        return -1;
    if (sscanf(text.data, CHECKPOINT_NAME_PREFIX "%32[0-9a-f] %19[0-9] %44s", checkpoint->origin,
               size, root) == 3 &&
        base64_decode_exactly(root, &checkpoint->head.root, sizeof checkpoint->head.root)) {
        checkpoint->head.size = strtoull(size, NULL, 10);
        append_text(&again, checkpoint);
    }
    if (again.size == 0 || strncmp(text.data, again.data, again.size) != 0)
        return error_set(err, ERROR_DAMAGED, "it is not a checkpoint of an Outseal store");
    return 0;
}

int checkpoint_load(const char *path, const struct keyring *trusted, struct checkpoint *checkpoint,
                    struct error *err)
{
    OWNED_BUFFER note = {0};
    if (io_read_file(AT_FDCWD, path, SIGNED_NOTE_MAX, &note, err) < 0)
        return -1;
    if (text_require_utf8(&note, err) == 0 && text_trim_lines(&note, err) == 0 &&
        checkpoint_open(&note, trusted, checkpoint, err) == 0)
        return 0;
    if (err->code != ENOKEY)
        error_record_advice(err, "keep the output of 'outseal checkpoint' just as it is");
    keyring_advise(err, "it is another store's, or this is a copy from before a rotation");
    return error_wrap(err, "the checkpoint %s", path);
}

int checkpoint_check_growth(const struct checkpoint *old, const struct checkpoint *now,
                            const struct merkle_proof *proof, struct error *err)
{
    if (strcmp(old->origin, now->origin) != 0)
        return error_set(err, ERROR_DAMAGED, "the checkpoint is of another store: %s, not %s",
                         old->origin, now->origin);
    if (old->head.size > now->head.size)
        return error_set(err, ERROR_DAMAGED,
                         "the log had %" PRIu64 " entries at the checkpoint, and has %" PRIu64
                         " here: it was cut short, or this is an older copy",
                         old->head.size, now->head.size);
    if (old->head.size > 0 && !merkle_check_consistency(&old->head, &now->head, proof))
        return error_set(err, ERROR_DAMAGED,
                         "the log's first %" PRIu64 " entries are not those of the checkpoint: it "
                         "was rewritten, or went on from an older copy",
                         old->head.size);
    return 0;
}

int checkpoint_write_proof(const char *heading, uint64_t number, const struct merkle_proof *proof,
                           const struct buffer *note, struct buffer *to, struct error *err)
{
    buffer_printf(to, "%s%" PRIu64 "\n", heading, number);
    for (size_t i = 0; i < proof->count; i++)
        append_hash(to, &proof->hashes[i]);
    buffer_printf(to, "\n%s", buffer_text(note));
    return buffer_check(to, err);
}

int checkpoint_read_proof(const char *heading, uint64_t number, const struct buffer *text,
                          const struct buffer *note, struct merkle_proof *proof, struct error *err)
{
    OWNED_BUFFER again = {0};
    OWNED_MEMORY char *lines = strdup(buffer_text(text));
    if (!lines)
        return error_memory(err);
    proof->count = 0;
    char *rest = lines;
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        if (proof->count < COUNT_OF(proof->hashes) &&
            base64_decode_exactly(line, &proof->hashes[proof->count], sizeof *proof->hashes))
            proof->count++;
    if (checkpoint_write_proof(heading, number, proof, note, &again, err) < 0)
        return -1;
    if (again.size != text->size || memcmp(again.data, text->data, again.size) != 0)
        return error_set(err, ERROR_DAMAGED, "its proof is malformed, or is for another place");
    return 0;
}
