#include "artifacts/pack/bundle.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/crypto/signed_note.h"

enum {
    /* Rotations are parsed before the manifest is checked, because they say who may have signed it.
     * This bounds that work. */
    MAX_ROTATION_HALVES = 4096,
};

struct bundle_manifest {
    unsigned format;
    struct entry_link head;
    struct key_id signer;
    struct digest members_digest;
};

static void write_manifest(const struct bundle_manifest *manifest, struct buffer *to)
{
    buffer_printf(to, PACK_FORMAT_PREFIX "%u\nhead %s %s\nkey %s\nroll %s\n", manifest->format,
                  manifest->head.id, digest_hex(&manifest->head.digest).text, manifest->signer.text,
                  digest_hex(&manifest->members_digest).text);
}

static bool parse_manifest(const struct buffer *text, struct bundle_manifest *manifest)
{
    struct digest_text head;
    struct digest_text members_digest;
    return sscanf(buffer_text(text), PACK_FORMAT_PREFIX "%*[0-9] head %28s %64s key %50s roll %64s",
                  manifest->head.id, head.text, manifest->signer.text, members_digest.text) == 4 &&
           digest_parse(head.text, &manifest->head.digest) &&
           digest_parse(members_digest.text, &manifest->members_digest);
}

int bundle_seal(struct pack_writer *writer, const struct entry_link *head,
                const struct signing_key *key, struct error *err)
{
    OWNED_BUFFER note = {0};
    struct hasher members_digest = writer->members_digest;
    write_manifest(&(struct bundle_manifest){.format = PACK_VERSION,
                                             .head = *head,
                                             .signer = public_key_id(key_public(key)),
                                             .members_digest = hasher_finish(&members_digest)},
                   &note);
    if (signed_note_sign(&note, key, err) < 0 ||
        pack_add(writer, PACK_MANIFEST, "", &note, err) < 0)
        return -1;
    return pack_writer_finish(writer, err);
}

void bundle_close(struct bundle *bundle)
{
    store_close(TAKE(bundle->content));
    pack_close(&bundle->pack);
    buffer_free(&bundle->trusted);
    buffer_free(&bundle->note);
    buffer_free(&bundle->log_keys);
    buffer_free(&bundle->distrusted);
    rotations_free(&bundle->own);
    rotations_free(&bundle->others);
    digest_set_free(&bundle->lists);
    digest_set_free(&bundle->brought);
}

int bundle_fetch(const struct bundle *bundle, enum pack_kind kind, const char *id,
                 struct receipt *receipt, struct error *err)
{
    OWNED_BUFFER text = {0};
    return pack_load(&bundle->pack, kind, id, &text, err) < 0 ? -1
                                                              : receipt_parse(&text, receipt, err);
}

bool bundle_has_proof(const struct bundle *bundle, const char *id)
{
    return pack_has(&bundle->pack, PACK_PROOF, id);
}

static int check_id(const struct entry *entry, const char *id, struct error *err)
{
    if (strcmp(entry->self.id, id) != 0)
        return error_set(err, ERROR_DAMAGED, "it was swapped for that of %s", entry->self.id);
    return 0;
}

/* A rotation that has a proof belongs to the exporter's own log. */
static int load_rotation(struct bundle *bundle, const char *id, struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    OWNED_ENTRY entry = {0};
    struct rotation half;
    if (bundle->own.count + bundle->others.count == MAX_ROTATION_HALVES)
        return error_set(err, ERROR_DAMAGED, "there are more than %d", MAX_ROTATION_HALVES);
    if (bundle_fetch(bundle, PACK_ROTATION, id, &receipt, err) < 0 ||
        rotation_open(&receipt, &entry, &half, err) < 0 || check_id(&entry, id, err) < 0)
        return -1;
    return rotations_add(bundle_has_proof(bundle, id) ? &bundle->own : &bundle->others, &half, err);
}

static int load_each(struct bundle *bundle, enum pack_kind kind,
                     int (*load)(struct bundle *, const char *, struct error *), struct error *err)
{
    BUFFER_EACH (const struct pack_member, member, &bundle->pack.members) {
        const char *id = pack_key(&bundle->pack, member);
        if (member->kind == kind && load(bundle, id, err) < 0)
            return error_wrap(err, "%s", pack_name(kind, id).text);
    }
    return 0;
}

static int check_not_distrusted(const struct bundle *bundle, const struct key_id *signer,
                                struct error *err)
{
    struct keyring distrusted = keyring_of(&bundle->distrusted);
    return keyring_find(&distrusted, signer) ? keyring_refuse_distrusted(signer, err) : 0;
}

/* Fills `log_keys` with the keys of the exporter's log, ending with the key that signed the
 * manifest. */
static int find_exporter(struct bundle *bundle, const struct key_id *claimed, struct error *err)
{
    struct keyring trusted = keyring_of(&bundle->trusted);
    const struct public_key *only = keyring_find(&trusted, claimed);
    if (check_not_distrusted(bundle, claimed, err) < 0 ||
        rotations_check_chain(&bundle->own, &bundle->log_keys, err) < 0)
        return -1;
    if (bundle->log_keys.size == 0 && only)
        keyring_add(&bundle->log_keys, only);
    struct keyring log_keys = keyring_of(&bundle->log_keys);
    if (log_keys.count > 0 && !public_key_is(&log_keys.keys[log_keys.count - 1], claimed))
        return error_set(err, ERROR_DAMAGED, "its rotations do not end in the key that signed it");
    for (size_t i = 0; i < log_keys.count; i++)
        if (keyring_has(&trusted, &log_keys.keys[i]))
            return 0;
    return keyring_refuse(claimed, err);
}

static struct keyring exporter(const struct bundle *bundle)
{
    struct keyring log_keys = keyring_of(&bundle->log_keys);
    return (struct keyring){.keys = &log_keys.keys[log_keys.count - 1], .count = 1};
}

static int check_manifest(struct bundle *bundle, struct error *err)
{
    OWNED_BUFFER note = {0};
    OWNED_BUFFER text = {0};
    OWNED_BUFFER again = {0};
    struct bundle_manifest manifest = {0};
    struct key_id signer;
    if (pack_load(&bundle->pack, PACK_MANIFEST, "", &note, err) < 0)
        return -1;
    if (!parse_manifest(&note, &manifest))
        return error_set(err, ERROR_DAMAGED, "its manifest is malformed");
    if (find_exporter(bundle, &manifest.signer, err) < 0)
        return -1;
    struct keyring key = exporter(bundle);
    if (signed_note_open(&note, &key, &text, &signer, err) < 0) {
        err->code = 0; /* not ENOKEY: the key that the manifest names is trusted */
        return error_wrap(err, "its manifest");
    }

    manifest.format = bundle->pack.format;
    manifest.members_digest = bundle->pack.members_digest;
    write_manifest(&manifest, &again);
    bundle->head = manifest.head;
    if (strcmp(text.data, buffer_text(&again)) != 0)
        return error_set(err, ERROR_DAMAGED,
                         "its members are not those that its manifest signed: one was changed, "
                         "added, moved or removed");
    return 0;
}

static int check_proof(const struct bundle *bundle, const struct entry_link *link, uint64_t index,
                       const struct digest *log_root, struct error *err)
{
    OWNED_BUFFER text = {0};
    struct merkle_proof proof;
    struct digest before;
    struct digest leaf = entry_leaf(&link->digest);
    if (pack_load(&bundle->pack, PACK_PROOF, link->id, &text, err) < 0 ||
        checkpoint_read_proof(PROOF_OF_INCLUSION, index, &text, &bundle->note, &proof, err) < 0)
        return -1;
    if (!merkle_check_inclusion(&bundle->checkpoint.head, index, &leaf, &proof, &before))
        return error_set(err, ERROR_DAMAGED, "it is not at its signed place in the log");
    if (!digest_equal(&before, log_root))
        return error_set(err, ERROR_DAMAGED, "the log before it is not the one that it signed");
    return 0;
}

static int check_logged(const struct bundle *bundle, const struct entry *entry, struct error *err)
{
    if (strcmp(entry->origin, bundle->checkpoint.origin) != 0)
        return error_set(err, ERROR_DAMAGED, "it is from another store than its proof");
    if (rotations_check_signer(&bundle->own, &bundle->checkpoint.signer, entry->log_index,
                               &entry->signer, err) < 0)
        return -1;
    return check_proof(bundle, &entry->self, entry->log_index, &entry->log_root, err);
}

static int load_checkpoint(struct bundle *bundle, struct error *err)
{
    struct keyring key = exporter(bundle);
    struct keyring log_keys = keyring_of(&bundle->log_keys);
    if (pack_load(&bundle->pack, PACK_CHECKPOINT, "", &bundle->note, err) < 0 ||
        checkpoint_open(&bundle->note, &key, &bundle->checkpoint, err) < 0)
        return error_wrap(err, "its checkpoint");
    for (size_t i = 0; i < bundle->own.count; i++) {
        const struct rotation *half = &bundle->own.halves[i];
        if (check_proof(bundle, &half->self, half->log_index, &half->log_root, err) < 0)
            return error_wrap(err, "the rotation %s", half->self.id);
    }
    for (size_t i = 0; i < bundle->others.count; i++)
        if (rotation_concerns(&bundle->others.halves[i], bundle->checkpoint.origin, &log_keys))
            return error_set(err, ERROR_DAMAGED,
                             "the rotation %s is the exporter's, and is not in its log",
                             bundle->others.halves[i].self.id);
    return 0;
}

static int load_import(struct bundle *bundle, const char *id, struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    OWNED_ENTRY entry = {0};
    struct keyring log_keys = keyring_of(&bundle->log_keys);
    if (bundle_fetch(bundle, PACK_IMPORT, id, &receipt, err) < 0 ||
        receipt_open(&receipt, &log_keys, &entry, err) < 0 || check_id(&entry, id, err) < 0 ||
        check_logged(bundle, &entry, err) < 0)
        return -1;
    return imports_collect(bundle->content, &entry, &bundle->lists, &bundle->brought, err);
}

int bundle_open(struct bundle *bundle, const char *path, const struct keyring *trusted,
                const struct keyring *distrusted, struct error *err)
{
    buffer_append(&bundle->trusted, trusted->keys, trusted->count * sizeof *trusted->keys);
    buffer_append(&bundle->distrusted, distrusted->keys,
                  distrusted->count * sizeof *distrusted->keys);
    if (buffer_check(&bundle->trusted, err) < 0 || buffer_check(&bundle->distrusted, err) < 0 ||
        pack_open(&bundle->pack, path, err) < 0 ||
        pack_open_store(&bundle->pack, &bundle->content, err) < 0 ||
        load_each(bundle, PACK_ROTATION, load_rotation, err) < 0 ||
        check_manifest(bundle, err) < 0 || load_checkpoint(bundle, err) < 0)
        return -1;
    return load_each(bundle, PACK_IMPORT, load_import, err);
}

static int check_imported(const struct bundle *bundle, struct entry *entry, struct error *err)
{
    if (!digest_set_has(&bundle->brought, &entry->self.digest))
        return error_set(err, ERROR_DAMAGED, "it has no proof, and no import brought it");
    entry->imported = true;
    return rotations_check_claim(&bundle->others, entry, err);
}

int bundle_read(struct bundle *bundle, const struct entry_link *link, struct entry *entry,
                struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    struct keyring trusted = keyring_of(&bundle->trusted);
    if (bundle_fetch(bundle, PACK_RECEIPT, link->id, &receipt, err) < 0 ||
        check_not_distrusted(bundle, &receipt.signer, err) < 0 ||
        receipt_open_as(&receipt, &trusted, &link->digest, entry, err) < 0)
        return error_wrap(err, "its receipt");
    return bundle_has_proof(bundle, link->id) ? check_logged(bundle, entry, err)
                                              : check_imported(bundle, entry, err);
}

int bundle_check_growth(const struct bundle *bundle, const struct checkpoint *old,
                        struct merkle_proof *proof, struct error *err)
{
    OWNED_BUFFER text = {0};
    proof->count = 0;
    const struct checkpoint *now = &bundle->checkpoint;
    bool needs_proof = strcmp(old->origin, now->origin) == 0 && old->head.size > 0 &&
                       old->head.size < now->head.size;
    if (needs_proof && (pack_load(&bundle->pack, PACK_CONSISTENCY, "", &text, err) < 0 ||
                        checkpoint_read_proof(PROOF_OF_CONSISTENCY, old->head.size, &text,
                                              &bundle->note, proof, err) < 0))
        return error_set(err, ERROR_DAMAGED,
                         "it has no proof from a checkpoint of %" PRIu64 " entries; ask for a "
                         "bundle made with 'outseal export --checkpoint'",
                         old->head.size);
    return checkpoint_check_growth(old, now, proof, err);
}

int bundle_check_all_used(const struct bundle *bundle, struct error *err)
{
    BUFFER_EACH (const struct pack_member, member, &bundle->pack.members)
        if (!member->used && member->kind != PACK_CONSISTENCY)
            return error_set(err, ERROR_DAMAGED, "it holds %s, which nothing in it refers to",
                             pack_name(member->kind, pack_key(&bundle->pack, member)).text);
    return 0;
}
