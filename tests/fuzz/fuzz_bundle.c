/* A whole bundle, from a trusted signer who may sign anything; then, damage to its tar. The input
 * gives its parts, as forge.h says. The proofs, the checkpoint and the manifest are made here. */
#include <stdio.h>

#include "artifacts/receipt/signed_json.h"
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
    ARTIFACT = 'a', /* its records */
    /* Statements. The spare stand-in is the log's root before each. */
    STEP = 's', /* the last of these is the head */
    IMPORT = 'i',
    RETIRE = 'r',
    ACCEPT = 'n',  /* which the next key signs, as it does all that follows */
    FOREIGN = 'f', /* these two are by another key, and not in the log */
    FOREIGN_RETIRE = 'g',
    SINCE = 'k',  /* the verifier has kept the checkpoint of the log so far */
    MEMBER = 'm', /* a kind, a key, a NUL and a body, which goes in as it is */
    /* These two follow the signing. Each begins with two bytes of offset. */
    PATCH = 'p',
    CUT = 'c',
};

struct making {
    struct forge forge;
    struct buffer tar;
    struct sink sink;
    struct pack_writer writer;
    struct merkle_tree log;
    struct entry_link logged[FORGE_PARTS];
    struct entry_link head;
    size_t key;
    uint64_t since;
    struct digest roll;
};

static void making_free(struct making *making)
{
    forge_free(&making->forge);
    pack_writer_free(&making->writer);
    buffer_free(&making->tar);
    merkle_free(&making->log);
}

static void add(struct making *making, enum pack_kind kind, const char *key,
                const struct buffer *body)
{
    CHECK_OK(pack_add(&making->writer, kind, key, body, &problem));
}

static void add_artifact(struct making *making, struct forged *part)
{
    OWNED_BUFFER tar = {0};
    OWNED_BUFFER line = {0};
    for (struct cursor records = {part->body.data, .left = part->body.size}; !records.failed;) {
        size_t size = cursor_number(&records, TAR_LENGTH_SIZE);
        struct digest named;
        if (size > records.left)
            break;
        if (size == FORGE_BLOCK && records.at[0])
            forge_mend_checksum((char *)records.at);
        cursor_copy(&records, size > 0 ? buffer_extend(&tar, size) : &named, size ?: sizeof named);
        const struct forged *body = making->forge.parts;
        while (size == 0 && body < part && !digest_equal(&body->digest, &named))
            body++;
        if (size == 0 && body < part)
            buffer_append(&tar, body->body.data, body->body.size);
    }
    struct digest records = digest_of(part->body.data, part->body.size);
    part->digest = digest_of(tar.data, tar.size);
    pack_write_artifact(&records, tar.size, &line);
    add(making, PACK_OBJECT, digest_hex(&records).text, &part->body);
    add(making, PACK_ARTIFACT, digest_hex(&part->digest).text, &line);
}

static void add_statement(struct making *making, struct forged *part, enum pack_kind kind)
{
    OWNED_BUFFER text = {0};
    bool foreign = part->letter == FOREIGN || part->letter == FOREIGN_RETIRE;
    making->key += part->letter == ACCEPT;
    fuzz_write_receipt(&part->body, foreign ? FUZZ_KEYS - 1 : making->key, &text);
    struct entry_link link = {.digest = part->digest = receipt_digest(&part->body)};
    const char *id = strstr(part->body.data, ID_IS_NEXT);
    snprintf(link.id, sizeof link.id, "%s", id ? id + strlen(ID_IS_NEXT) : "");
    if (!entry_id_is_valid(link.id))
        return;
    add(making, kind, link.id, &text);
    if (part->letter == STEP)
        making->head = link;
    if (foreign)
        return;
    struct digest leaf = entry_leaf(&link.digest);
    making->logged[making->log.size] = link;
    CHECK_OK(merkle_add(&making->log, &leaf, &problem));
    making->forge.parts[FORGE_SPARE].digest = merkle_root(&making->log, making->log.size);
}

static void add_member(struct making *making, const struct buffer *whole)
{
    struct cursor from = {whole->data, .left = whole->size};
    enum pack_kind kind = cursor_number(&from, 1) % PACK_KINDS;
    OWNED_MEMORY char *key = fuzz_take_text(&from);
    OWNED_BUFFER body = fuzz_copy(from.at, from.left);
    if (fuzz_is_made_of(key, LOWER DIGITS "._"))
        add(making, kind, key, &body);
}

static void add_part(struct making *making, struct forged *part)
{
    if (part->letter == OBJECT)
        add(making, PACK_OBJECT, digest_hex(&part->digest).text, &part->body);
    else if (part->letter == ARTIFACT)
        add_artifact(making, part);
    else if (part->letter == STEP || part->letter == FOREIGN)
        add_statement(making, part, PACK_RECEIPT);
    else if (part->letter == RETIRE || part->letter == ACCEPT || part->letter == FOREIGN_RETIRE)
        add_statement(making, part, PACK_ROTATION);
    else if (part->letter == IMPORT)
        add_statement(making, part, PACK_IMPORT);
    else if (part->letter == MEMBER)
        add_member(making, &part->body);
    else if (part->letter == SINCE)
        making->since = making->log.size;
}

static void sign_log(const struct making *making, uint64_t size, struct buffer *note)
{
    struct checkpoint checkpoint = {ORIGIN, .head = {size, merkle_root(&making->log, size)}};
    CHECK_OK(checkpoint_sign(&checkpoint, fuzz_key(making->key), note, &problem));
}

static void seal(struct making *making)
{
    OWNED_BUFFER note = {0};
    const struct merkle_tree *log = &making->log;
    sign_log(making, log->size, &note);
    add(making, PACK_CHECKPOINT, "", &note);
    for (uint64_t i = 0; i < log->size; i++) {
        OWNED_BUFFER text = {0};
        struct merkle_proof proof = merkle_prove_inclusion(log, i);
        CHECK_OK(checkpoint_write_proof(PROOF_OF_INCLUSION, i, &proof, &note, &text, &problem));
        add(making, PACK_PROOF, making->logged[i].id, &text);
    }
    if (making->since > 0) {
        OWNED_BUFFER text = {0};
        struct merkle_proof proof = merkle_prove_consistency(log, making->since);
        CHECK_OK(checkpoint_write_proof(PROOF_OF_CONSISTENCY, making->since, &proof, &note, &text,
                                        &problem));
        add(making, PACK_CONSISTENCY, "", &text);
    }
    struct hasher roll = making->writer.roll;
    making->roll = hasher_finish(&roll);
    CHECK_OK(bundle_seal(&making->writer, &making->head, fuzz_key(making->key), &problem));
}

static void damage(struct buffer *tar, const struct forged *part)
{
    struct cursor from = {part->body.data, .left = part->body.size};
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

/* What passes is what was signed, to the last byte of each member, and its files can be had. */
static void check_accepted(const struct making *making, const struct bundle *bundle,
                           const struct entry *head)
{
    CHECK(digest_equal(&head->self.digest, &making->head.digest));
    CHECK(digest_equal(&bundle->pack.roll, &making->roll));
    BUFFER_EACH (const struct pack_member, member, &bundle->pack.members) {
        CHECK(member->offset + member->body.size <= making->tar.size);
        struct digest actual = digest_of(making->tar.data + member->offset, member->body.size);
        CHECK(digest_equal(&actual, &member->body.digest));
    }
    CHECK_OK(tar_stream(bundle->content, NULL, &head->state, NULL, &problem));
}

static bool verifies(struct cursor input)
{
    OWNED(making_free) struct making making = {0};
    making.sink = sink_to_buffer(&making.tar);
    making.forge.parts[FORGE_SPARE].digest = merkle_root(&making.log, 0);
    CHECK_OK(pack_writer_open(&making.writer, &making.sink, &problem));
    for (struct forged *part; (part = forge_next(&making.forge, &input));)
        add_part(&making, part);
    seal(&making);
    for (size_t i = 0; i < making.forge.count; i++)
        damage(&making.tar, &making.forge.parts[i]);

    OWNED_BUFFER kept = {0};
    if (making.since > 0)
        sign_log(&making, making.since, &kept);
    OWNED_FD file = io_memory_file(kept.data, kept.size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct verify_request request = {.checkpoint = making.since > 0 ? path : NULL};

    OWNED_BUNDLE bundle = BUNDLE_CLOSED;
    OWNED_VERIFICATION result = {0};
    struct keyring trusted = fuzz_keyring(FUZZ_KEYS);
    if (verify_bundle(&(struct broker){0}, fuzz_file(making.tar.data, making.tar.size), &trusted,
                      &(struct keyring){0}, &bundle, &request, &result, &problem) < 0) {
        CHECK(problem.kind != ERROR_SYSTEM);
        return false;
    }
    check_accepted(&making, &bundle, &result.entry);
    return true;
}

void fuzz_one(struct cursor input)
{
    verifies(input);
}

/* The rest writes seeds. */

struct story {
    struct forge_seed seed;
    uint64_t logged;
    struct digest empty;       /* a state */
    struct digest no_artifact; /* which is left out */
};

static struct digest tell_node(struct story *story, const struct tree_entry *entries, size_t count)
{
    OWNED_BUFFER node = {0};
    tree_start(&node);
    for (size_t i = 0; i < count; i++)
        tree_add(&node, &entries[i]);
    return forge_add(&story->seed, OBJECT, node.data, node.size);
}

static struct story begin_story(void)
{
    struct story story = {0};
    story.empty = tell_node(&story, NULL, 0);
    story.no_artifact = forge_add(&story.seed, OMITTED, "gone", 4);
    return story;
}

static struct entry begin_entry(const struct story *story, enum entry_kind kind,
                                const char *request)
{
    struct entry entry = {.state = story->empty,
                          .parent_state = story->empty,
                          .artifact = story->no_artifact,
                          .files_complete = true,
                          .request = json_loads(request, 0, NULL)};
    entry_start(&entry, kind, ORIGIN);
    entry.started = (struct timestamp){0};
    return entry;
}

static void tell_entry(struct story *story, enum letter letter, struct entry *entry)
{
    OWNED_BUFFER statement = {0};
    entry->log_index = letter == FOREIGN ? 0 : letter == FOREIGN_RETIRE ? 1 : story->logged++;
    if (letter == FOREIGN || letter == FOREIGN_RETIRE)
        entry->origin[0] = 'f';
    entry->log_root = forge_stand_in(FORGE_SPARE);
    CHECK_OK(statement_encode(entry, &statement, &problem));
    entry->self.digest = forge_add(&story->seed, (char)letter, statement.data, statement.size);
}

static void record_header(struct buffer *records, char type, const char *name, size_t size)
{
    buffer_append_number(records, FORGE_BLOCK, TAR_LENGTH_SIZE);
    forge_header(records, type, name, type == '2' ? "d/f" : "", size);
}

/* It writes d/f, and a link to that. Returns the file's digest. */
static struct digest tell_put(struct story *story, struct entry *put)
{
    struct digest file = forge_add(&story->seed, OBJECT, "text", 4);
    struct digest folder =
        tell_node(story, &(struct tree_entry){"f", NODE_FILE, 0755, file, .size = 4}, 1);
    const struct tree_entry top[] = {{"d", NODE_FOLDER, 0755, .digest = folder},
                                     {"l", NODE_LINK, .target = "d/f"}};
    *put = begin_entry(story, ENTRY_PUT, "{\"grants\":[]}");
    put->state = tell_node(story, top, COUNT_OF(top));
    put->files = json_pack("[o]", statement_file("d/f", &file));

    OWNED_BUFFER records = {0};
    record_header(&records, '5', "d/", 0);
    record_header(&records, '0', "d/f", 4);
    buffer_append_number(&records, 0, TAR_LENGTH_SIZE);
    buffer_append(&records, &file, sizeof file);
    buffer_append_number(&records, FORGE_BLOCK - 4, TAR_LENGTH_SIZE);
    forge_zeros(&records, FORGE_BLOCK - 4);
    record_header(&records, '2', "l", 0);
    put->artifact = forge_add(&story->seed, ARTIFACT, records.data, records.size);
    tell_entry(story, STEP, put);
    return file;
}

/* A seed that failed by mistake would leave the fuzzer in front of that check. */
static void end_story(struct story *story, bool sound)
{
    CHECK(sound ==
          verifies((struct cursor){story->seed.bytes.data, .left = story->seed.bytes.size}));
    forge_save(&story->seed);
}

static void seed_run(void)
{
    struct story story = begin_story();
    OWNED_ENTRY put = {0};
    struct digest file = tell_put(&story, &put);
    OWNED_ENTRY run =
        begin_entry(&story, ENTRY_RUN, "{\"env\":[\"A=b\"],\"grants\":[{\"kind\":\"host\"}]}");
    struct digest argv = forge_add(&story.seed, OBJECT, "[\"rm\"]", 6);
    value_set(&run.request, "argv", value_from_digest(&argv));
    value_set(&run.request, "inputs",
              json_pack("[{ss ss ss ss}]", "name", "in", "source", "entry", "id", put.self.id,
                        "path", "d/f"));
    CHECK(run.inputs = malloc(sizeof *run.inputs));
    run.inputs[run.input_count++] =
        (struct entry_input){.name = "in", .type = NODE_FILE, .digest = file, .from = put.self};
    run.inbox = tell_node(&story, &(struct tree_entry){"in", NODE_FILE, 0644, file, .size = 4}, 1);
    run.streams[0].kept = run.streams[1].kept = (struct object){file, 4};
    run.outcome = (struct entry_outcome){"exited", .exit_code = 1};
    run.parent = put.self;
    run.parent_state = put.state;
    tell_entry(&story, STEP, &run);
    end_story(&story, true);
}

/* With a letter for each half that is to be told. */
static void tell_rotation(struct story *story, size_t key, const char *letters)
{
    struct entry halves[2] = {begin_entry(story, ENTRY_KEY, "{}"),
                              begin_entry(story, ENTRY_KEY, "{}")};
    CHECK_OK(rotation_describe(halves, key_public(fuzz_key(key)), key_public(fuzz_key(key + 1)),
                               &problem));
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        if (i < strlen(letters))
            tell_entry(story, (enum letter)letters[i], &halves[i]);
        entry_free(&halves[i]);
    }
}

static void seed_rotation_and_import(void)
{
    struct story story = begin_story();
    tell_rotation(&story, 0, (const char[]){RETIRE, ACCEPT, '\0'});
    OWNED_ENTRY foreign = begin_entry(&story, ENTRY_PUT, "{}");
    tell_entry(&story, FOREIGN, &foreign);
    tell_rotation(&story, FUZZ_KEYS - 1, (const char[]){FOREIGN_RETIRE, '\0'});
    forge_add(&story.seed, SINCE, "", 0);
    OWNED_ENTRY import = begin_entry(&story, ENTRY_IMPORT, "{}");
    struct digest omitted = forge_add(&story.seed, OBJECT, "", 0);
    value_set(&import.request, "entries", json_pack("[o]", statement_link(&foreign.self)));
    value_set(&import.request, "omitted", value_from_digest(&omitted));
    tell_entry(&story, IMPORT, &import);
    OWNED_ENTRY fork = begin_entry(&story, ENTRY_FORK, "{}");
    fork.parent = foreign.self;
    tell_entry(&story, STEP, &fork);
    end_story(&story, true);
}

/* With each kind of damage, which matters only if it is `changed`. */
static void seed_put(bool changed)
{
    struct story story = begin_story();
    OWNED_ENTRY put = {0};
    /* Only the roll vouches for this member. Its header is at 0x800, and its body at 0xa00. */
    forge_add(&story.seed, MEMBER, (char[]){PACK_CONSISTENCY, '\0', 'x', 'y', 'z'}, 5);
    tell_put(&story, &put);
    forge_add(&story.seed, PATCH, changed ? "\x0a\0xyZ" : "\x0a\0xyz", 5);
    forge_add(&story.seed, PATCH, (char[]){0x08, (char)0x88, '1'}, 3);
    forge_add(&story.seed, CUT, "\xff\xff", 2);
    end_story(&story, !changed);
}

void fuzz_prepare(void)
{
    seed_put(false);
    seed_put(true);
    seed_run();
    seed_rotation_and_import();
    SEED("m\11\0" PACK_FORMAT_PREFIX "2\nhead run_0 00\nkey SHA256:k\nroll 00\n");
}
