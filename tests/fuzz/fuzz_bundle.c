/* Fuzzes the verification of a bundle whose trusted signer may sign anything, and whose tar may be
 * damaged afterwards. The input gives the bundle's parts, as forge.h describes. This file makes the
 * proofs, the checkpoint and the manifest. */
#include <stdio.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"
#include "artifacts/tar/artifact.h"
#include "broker/verify/verify.h"
#include "tests/fuzz/forge.h"
#include "tests/fuzz/fuzz.h"

#define ORIGIN "0123456789abcdef0123456789abcdef"
#define ID_IS_NEXT "\"invocationId\":\""

enum letter {
    OBJECT = 'o',
    OMITTED = 'x',
    ARTIFACT = 'a', /* the body is the artifact's records */
    /* The next letters are for statements. In each, the spare stand-in is the log's root before the
     * statement. */
    STEP = 's', /* the last of these is the head */
    IMPORT = 'i',
    RETIRE = 'r',
    ACCEPT = 'n', /* the next key signs this and all that follows */
    /* FOREIGN and FOREIGN_RETIRE are signed by another key, and are not in the log. */
    FOREIGN = 'f',
    FOREIGN_RETIRE = 'g',
    SINCE = 'k',  /* the verifier has kept the checkpoint of the log so far */
    MEMBER = 'm', /* a kind, a key, a NUL and a body, which goes in as it is */
    /* PATCH and CUT are applied after signing. Each body begins with two bytes of offset. */
    PATCH = 'p',
    CUT = 'c',
};

struct forged_bundle {
    struct forge forge;
    struct buffer tar;
    struct sink sink;
    struct pack_writer writer;
    struct merkle_tree log;
    struct entry_link logged[FORGE_PARTS];
    struct entry_link head;
    size_t key;
    uint64_t since;
    struct digest members_digest;
};

static void forged_bundle_free(struct forged_bundle *forged)
{
    forge_free(&forged->forge);
    pack_writer_free(&forged->writer);
    buffer_free(&forged->tar);
    merkle_free(&forged->log);
}

static void add(struct forged_bundle *forged, enum pack_kind kind, const char *key,
                const struct buffer *body)
{
    CHECK_OK(pack_add(&forged->writer, kind, key, body, &problem));
}

static void add_artifact(struct forged_bundle *forged, struct forged *part)
{
    OWNED_BUFFER tar = {0};
    OWNED_BUFFER line = {0};
    for (struct cursor records = {.at = part->body.data, .left = part->body.size};
         !records.failed;) {
        size_t size = cursor_number(&records, ARTIFACT_LENGTH_SIZE);
        struct digest named;
        if (size > records.left)
            break;
        if (size == FORGE_BLOCK && records.at[0])
            forge_mend_checksum((char *)records.at);
        cursor_copy(&records, size > 0 ? buffer_extend(&tar, size) : &named, size ?: sizeof named);
        const struct forged *body = forged->forge.parts;
        while (size == 0 && body < part && !digest_equal(&body->digest, &named))
            body++;
        if (size == 0 && body < part)
            buffer_append(&tar, body->body.data, body->body.size);
    }
    struct digest records = digest_of(part->body.data, part->body.size);
    part->digest = digest_of(tar.data, tar.size);
    pack_write_artifact(&records, tar.size, &line);
    add(forged, PACK_OBJECT, digest_hex(&records).text, &part->body);
    add(forged, PACK_ARTIFACT, digest_hex(&part->digest).text, &line);
}

static void add_statement(struct forged_bundle *forged, struct forged *part, enum pack_kind kind)
{
    OWNED_BUFFER text = {0};
    bool foreign = part->letter == FOREIGN || part->letter == FOREIGN_RETIRE;
    forged->key += part->letter == ACCEPT;
    fuzz_write_receipt(&part->body, foreign ? FUZZ_KEYS - 1 : forged->key, &text);
    struct entry_link link = {.digest = part->digest = receipt_digest(&part->body)};
    const char *id = strstr(part->body.data, ID_IS_NEXT);
    snprintf(link.id, sizeof link.id, "%s", id ? id + strlen(ID_IS_NEXT) : "");
    if (!entry_id_is_valid(link.id))
        return;
    add(forged, kind, link.id, &text);
    if (part->letter == STEP)
        forged->head = link;
    if (foreign)
        return;
    struct digest leaf = entry_leaf(&link.digest);
    forged->logged[forged->log.size] = link;
    CHECK_OK(merkle_add(&forged->log, &leaf, &problem));
    forged->forge.parts[FORGE_SPARE].digest = merkle_root(&forged->log, forged->log.size);
}

static void add_member(struct forged_bundle *forged, const struct buffer *whole)
{
    struct cursor from = {.at = whole->data, .left = whole->size};
    enum pack_kind kind = cursor_number(&from, 1) % PACK_KINDS;
    OWNED_MEMORY char *key = fuzz_take_text(&from);
    OWNED_BUFFER body = fuzz_copy(from.at, from.left);
    if (fuzz_is_made_of(key, LOWER DIGITS "._"))
        add(forged, kind, key, &body);
}

static void add_part(struct forged_bundle *forged, struct forged *part)
{
    if (part->letter == OBJECT)
        add(forged, PACK_OBJECT, digest_hex(&part->digest).text, &part->body);
    else if (part->letter == ARTIFACT)
        add_artifact(forged, part);
    else if (part->letter == STEP || part->letter == FOREIGN)
        add_statement(forged, part, PACK_RECEIPT);
    else if (part->letter == RETIRE || part->letter == ACCEPT || part->letter == FOREIGN_RETIRE)
        add_statement(forged, part, PACK_ROTATION);
    else if (part->letter == IMPORT)
        add_statement(forged, part, PACK_IMPORT);
    else if (part->letter == MEMBER)
        add_member(forged, &part->body);
    else if (part->letter == SINCE)
        forged->since = forged->log.size;
}

static void sign_log(const struct forged_bundle *forged, uint64_t size, struct buffer *note)
{
    struct checkpoint checkpoint = {.origin = ORIGIN,
                                    .head = {size, merkle_root(&forged->log, size)}};
    CHECK_OK(checkpoint_sign(&checkpoint, fuzz_key(forged->key), note, &problem));
}

static void seal(struct forged_bundle *forged)
{
    OWNED_BUFFER note = {0};
    const struct merkle_tree *log = &forged->log;
    sign_log(forged, log->size, &note);
    add(forged, PACK_CHECKPOINT, "", &note);
    for (uint64_t i = 0; i < log->size; i++) {
        OWNED_BUFFER text = {0};
        struct merkle_proof proof = merkle_prove_inclusion(log, i);
        CHECK_OK(checkpoint_write_proof(PROOF_OF_INCLUSION, i, &proof, &note, &text, &problem));
        add(forged, PACK_PROOF, forged->logged[i].id, &text);
    }
    if (forged->since > 0) {
        OWNED_BUFFER text = {0};
        struct merkle_proof proof = merkle_prove_consistency(log, forged->since);
        CHECK_OK(checkpoint_write_proof(PROOF_OF_CONSISTENCY, forged->since, &proof, &note, &text,
                                        &problem));
        add(forged, PACK_CONSISTENCY, "", &text);
    }
    struct hasher members_digest = forged->writer.members_digest;
    forged->members_digest = hasher_finish(&members_digest);
    CHECK_OK(bundle_seal(&forged->writer, &forged->head, fuzz_key(forged->key), &problem));
}

static void damage(struct buffer *tar, const struct forged *part)
{
    struct cursor from = {.at = part->body.data, .left = part->body.size};
    size_t at = cursor_number(&from, 2);
    if (part->letter == CUT)
        buffer_truncate(tar, at);
    if (part->letter != PATCH || at + from.left > tar->size)
        return;
    memcpy(tar->data + at, from.at, from.left);
    size_t block = at - at % FORGE_BLOCK;
    if (block + FORGE_BLOCK <= tar->size && strncmp(tar->data + block + 257, "ustar", 5) == 0)
        forge_mend_checksum(tar->data + block);
}

/* A bundle that verifies must match what was signed in every byte of every member, and its files
 * must be readable. */
static void check_accepted(const struct forged_bundle *forged, const struct bundle *bundle,
                           const struct entry *head)
{
    CHECK(digest_equal(&head->self.digest, &forged->head.digest));
    CHECK(digest_equal(&bundle->pack.members_digest, &forged->members_digest));
    BUFFER_EACH (const struct pack_member, member, &bundle->pack.members) {
        CHECK(member->offset + member->body.size <= forged->tar.size);
        struct digest actual = digest_of(forged->tar.data + member->offset, member->body.size);
        CHECK(digest_equal(&actual, &member->body.digest));
    }
    CHECK_OK(artifact_stream(bundle->content, NULL, &head->state, NULL, &problem));
}

static bool verifies(struct cursor input)
{
    OWNED(forged_bundle_free) struct forged_bundle forged = {0};
    forged.sink = sink_to_buffer(&forged.tar);
    forged.forge.parts[FORGE_SPARE].digest = merkle_root(&forged.log, 0);
    CHECK_OK(pack_writer_open(&forged.writer, &forged.sink, &problem));
    for (struct forged *part; (part = forge_next(&forged.forge, &input));)
        add_part(&forged, part);
    seal(&forged);
    for (size_t i = 0; i < forged.forge.count; i++)
        damage(&forged.tar, &forged.forge.parts[i]);

    OWNED_BUFFER kept = {0};
    if (forged.since > 0)
        sign_log(&forged, forged.since, &kept);
    OWNED_FD file = io_memory_file(kept.data, kept.size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct verify_request request = {.checkpoint = forged.since > 0 ? path : NULL};

    OWNED_BUNDLE bundle = BUNDLE_CLOSED;
    OWNED_VERIFICATION result = {0};
    struct keyring trusted = fuzz_keyring(FUZZ_KEYS);
    if (verify_bundle(&(struct broker){0}, fuzz_file(forged.tar.data, forged.tar.size), &trusted,
                      &(struct keyring){0}, &bundle, &request, &result, &problem) < 0) {
        CHECK(problem.kind != ERROR_SYSTEM);
        return false;
    }
    check_accepted(&forged, &bundle, &result.entry);
    return true;
}

void fuzz_one(struct cursor input)
{
    verifies(input);
}

/* The rest of this file writes the seeds. */

struct seed_builder {
    struct forge_seed seed;
    uint64_t logged;
    struct digest empty;       /* the empty state */
    struct digest no_artifact; /* the digest of an artifact that is left out */
};

static struct digest seed_add_node(struct seed_builder *builder, const struct tree_entry *entries,
                                   size_t count)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0; i < count; i++)
        tree_add(&node, &entries[i]);
    return forge_add(&builder->seed, OBJECT, node.data, node.size);
}

static struct seed_builder begin_seed(void)
{
    struct seed_builder builder = {0};
    builder.empty = seed_add_node(&builder, NULL, 0);
    builder.no_artifact = forge_add(&builder.seed, OMITTED, "gone", 4);
    return builder;
}

static struct entry begin_entry(const struct seed_builder *builder, enum entry_kind kind,
                                const char *request)
{
    struct entry entry = {.state = builder->empty,
                          .parent_state = builder->empty,
                          .artifact = builder->no_artifact,
                          .files_complete = true,
                          .request = json_loads(request, 0, NULL)};
    entry_start(&entry, kind, ORIGIN);
    entry.started = (struct timestamp){0};
    return entry;
}

static void seed_add_entry(struct seed_builder *builder, enum letter letter, struct entry *entry)
{
    OWNED_BUFFER statement = {0};
    entry->log_index = letter == FOREIGN ? 0 : letter == FOREIGN_RETIRE ? 1 : builder->logged++;
    if (letter == FOREIGN || letter == FOREIGN_RETIRE)
        entry->origin[0] = 'f';
    entry->log_root = forge_stand_in(FORGE_SPARE);
    CHECK_OK(statement_encode(entry, &statement, &problem));
    entry->self.digest = forge_add(&builder->seed, (char)letter, statement.data, statement.size);
}

static void record_header(struct buffer *records, char type, const char *name, size_t size)
{
    buffer_append_number(records, FORGE_BLOCK, ARTIFACT_LENGTH_SIZE);
    forge_header(records, type, name, type == '2' ? "d/f" : "", size);
}

/* Adds a put that writes d/f and a link to that file. Returns the file's digest. */
static struct digest seed_add_put(struct seed_builder *builder, struct entry *put)
{
    struct digest file = forge_add(&builder->seed, OBJECT, "text", 4);
    struct digest folder =
        seed_add_node(builder,
                      &(struct tree_entry){
                          .name = "f", .type = NODE_FILE, .mode = 0755, .digest = file, .size = 4},
                      1);
    const struct tree_entry top[] = {{"d", NODE_FOLDER, 0755, .digest = folder},
                                     {"l", NODE_LINK, .target = "d/f"}};
    *put = begin_entry(builder, ENTRY_PUT, "{\"grants\":[]}");
    put->state = seed_add_node(builder, top, COUNT_OF(top));
    put->files = json_pack("[o]", statement_file("d/f", &file));

    OWNED_BUFFER records = {0};
    record_header(&records, '5', "d/", 0);
    record_header(&records, '0', "d/f", 4);
    buffer_append_number(&records, 0, ARTIFACT_LENGTH_SIZE);
    buffer_append(&records, &file, sizeof file);
    buffer_append_number(&records, FORGE_BLOCK - 4, ARTIFACT_LENGTH_SIZE);
    forge_zeros(&records, FORGE_BLOCK - 4);
    record_header(&records, '2', "l", 0);
    put->artifact = forge_add(&builder->seed, ARTIFACT, records.data, records.size);
    seed_add_entry(builder, STEP, put);
    return file;
}

/* Checks that the seed verifies or fails as intended. A seed that failed by mistake would keep the
 * fuzzer from reaching the later checks. */
static void end_seed(struct seed_builder *builder, bool sound)
{
    CHECK(sound == verifies((struct cursor){.at = builder->seed.bytes.data,
                                            .left = builder->seed.bytes.size}));
    forge_save(&builder->seed);
}

static void seed_run(void)
{
    struct seed_builder builder = begin_seed();
    OWNED_ENTRY put = {0};
    struct digest file = seed_add_put(&builder, &put);
    OWNED_ENTRY run =
        begin_entry(&builder, ENTRY_RUN, "{\"env\":[\"A=b\"],\"grants\":[{\"kind\":\"host\"}]}");
    struct digest argv = forge_add(&builder.seed, OBJECT, "[\"rm\"]", 6);
    value_set(&run.request, "argv", value_from_digest(&argv));
    value_set(&run.request, "inputs",
              json_pack("[{ss ss ss ss}]", "name", "in", "source", "entry", "id", put.self.id,
                        "path", "d/f"));
    CHECK(run.inputs = malloc(sizeof *run.inputs));
    run.inputs[run.input_count++] =
        (struct entry_input){.name = "in", .type = NODE_FILE, .digest = file, .from = put.self};
    run.inbox =
        seed_add_node(&builder,
                      &(struct tree_entry){
                          .name = "in", .type = NODE_FILE, .mode = 0644, .digest = file, .size = 4},
                      1);
    run.streams[0].kept = run.streams[1].kept = (struct object){.digest = file, .size = 4};
    run.outcome = (struct entry_outcome){.status = "exited", .exit_code = 1};
    run.parent = put.self;
    run.parent_state = put.state;
    seed_add_entry(&builder, STEP, &run);
    end_seed(&builder, true);
}

/* `letters` has one letter for each half of the rotation that is to be added. */
static void seed_add_rotation(struct seed_builder *builder, size_t key, const char *letters)
{
    struct entry halves[2] = {begin_entry(builder, ENTRY_KEY, "{}"),
                              begin_entry(builder, ENTRY_KEY, "{}")};
    CHECK_OK(rotation_describe(halves, key_public(fuzz_key(key)), key_public(fuzz_key(key + 1)),
                               &problem));
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        if (i < strlen(letters))
            seed_add_entry(builder, (enum letter)letters[i], &halves[i]);
        entry_free(&halves[i]);
    }
}

static void seed_rotation_and_import(void)
{
    struct seed_builder builder = begin_seed();
    seed_add_rotation(&builder, 0, (const char[]){RETIRE, ACCEPT, '\0'});
    OWNED_ENTRY foreign = begin_entry(&builder, ENTRY_PUT, "{}");
    seed_add_entry(&builder, FOREIGN, &foreign);
    seed_add_rotation(&builder, FUZZ_KEYS - 1, (const char[]){FOREIGN_RETIRE, '\0'});
    forge_add(&builder.seed, SINCE, "", 0);
    OWNED_ENTRY import = begin_entry(&builder, ENTRY_IMPORT, "{}");
    struct digest omitted = forge_add(&builder.seed, OBJECT, "", 0);
    value_set(&import.request, "entries", json_pack("[o]", statement_link(&foreign.self)));
    value_set(&import.request, "omitted", value_from_digest(&omitted));
    seed_add_entry(&builder, IMPORT, &import);
    OWNED_ENTRY fork = begin_entry(&builder, ENTRY_FORK, "{}");
    fork.parent = foreign.self;
    seed_add_entry(&builder, STEP, &fork);
    end_seed(&builder, true);
}

/* Writes a seed with each kind of damage. The damage alters the bundle only if `changed` is set. */
static void seed_put(bool changed)
{
    struct seed_builder builder = begin_seed();
    OWNED_ENTRY put = {0};
    /* Only the members digest vouches for this member. Its header is at 0x800, and its body at
     * 0xa00. */
    forge_add(&builder.seed, MEMBER, (char[]){PACK_CONSISTENCY, '\0', 'x', 'y', 'z'}, 5);
    seed_add_put(&builder, &put);
    forge_add(&builder.seed, PATCH, changed ? "\x0a\0xyZ" : "\x0a\0xyz", 5);
    forge_add(&builder.seed, PATCH, (char[]){0x08, (char)0x88, '1'}, 3);
    forge_add(&builder.seed, CUT, "\xff\xff", 2);
    end_seed(&builder, !changed);
}

void fuzz_prepare(void)
{
    seed_put(false);
    seed_put(true);
    seed_run();
    seed_rotation_and_import();
    SEED("m\11\0" PACK_FORMAT_PREFIX "2\nhead run_0 00\nkey SHA256:k\nroll 00\n");
}
