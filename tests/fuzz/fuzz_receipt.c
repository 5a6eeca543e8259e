/* Fuzzes receipts, their statements, and the code that shows them to a person. The input is tried
 * as a receipt, or is signed here as a statement. */
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/rotation_entry.h"
#include "artifacts/receipt/statement.h"
#include "broker/grants/grant_text.h"
#include "broker/verify/verify.h"
#include "broker/view/describe.h"
#include "tests/fuzz/fuzz.h"

static struct broker broker; /* with an empty store */
static struct buffer genuine;

static void seed_entry(const struct entry *entry)
{
    buffer_truncate(&genuine, 0);
    CHECK_OK(statement_encode(entry, &genuine, &problem));
    fuzz_seed(genuine.data, genuine.size);
}

static void seed_run(void)
{
    OWNED_ENTRY run = {
        .has_stdin = true, .streams[1].cut = true, .outcome = {"signaled", 137, 9, .error = "e"}};
    entry_start(&run, ENTRY_RUN, "o");
    run.started = run.finished = (struct timestamp){.text = "2026-01-31T08:00:00.000Z"};
    run.parent = run.self;
    memset(run.channel, 'c', CHANNEL_MAX);
    memset(run.origin, '0', ORIGIN_DIGITS);
    run.request = json_loads(
        "{\"argv\":[\"a b\",{\"base64\":\"/w==\"}],\"env\":[\"A=b\",\"C\"],\"caller\":\"mcp\","
        "\"inputs\":"
        "[{\"name\":\"in\",\"source\":\"url\",\"url\":\"u\",\"path\":\"p\"}],\"grants\":[{\"kind\":"
        "\"host\",\"host\":\"h\"},{\"kind\":\"gateway\",\"url\":\"u\"},{\"kind\":\"mount\"}]}",
        0, NULL);
    run.execution = json_pack("{ss ss}", "engine", "docker", "runtime", "runc");
    run.network = json_pack("{si si s[s]}", "allowed", 1, "denied", 2, "missing", "m");
    run.image = image_to_resource(&(struct image){.name = "i"});
    run.files = json_pack("[o]", statement_file("\xff", &run.state));
    CHECK(run.inputs = malloc(sizeof *run.inputs));
    run.inputs[run.input_count++] = (struct entry_input){.name = "in", .type = NODE_FILE};
    run.values[SETTER_CALLER].present = true;
    run.streams[0] = (struct entry_stream){.kept.size = LOG_EXCERPT_BYTES + 1, .has_excerpt = true};
    seed_entry(&run);
}

void fuzz_prepare(void)
{
    CHECK_OK(broker_open(&broker, fuzz_folder(), &(struct keyring){0}, &problem));
    seed_run();
    struct entry halves[2] = {{.request = json_object()}, {.request = json_object()}};
    CHECK_OK(rotation_describe(halves, key_public(fuzz_key(1)), key_public(fuzz_key(2)), &problem));
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        entry_start(&halves[i], ENTRY_KEY, "o");
        halves[i].started = (struct timestamp){0};
        seed_entry(&halves[i]);
        entry_free(&halves[i]);
    }
    OWNED_BUFFER text = {0};
    fuzz_write_receipt(&genuine, 0, &text);
    fuzz_seed(text.data, text.size);
}

/* Key 0 has signed one statement, so nothing else may pass. */
static void try_receipt(const struct buffer *text)
{
    OWNED_RECEIPT receipt = {0};
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER again = {0};
    struct keyring trusted = fuzz_keyring(1);
    if (receipt_parse(text, &receipt, &problem) < 0)
        return;
    CHECK_OK(receipt_format(&receipt, &again, &problem));
    json_auto_t *given = json_loadb(text->data, text->size, 0, NULL);
    json_auto_t *written = json_loadb(again.data, again.size, 0, NULL);
    CHECK(json_equal(given, written)); /* so nothing unsigned rode along */
    if (receipt_open(&receipt, &trusted, &entry, &problem) == 0)
        CHECK(fuzz_same(&receipt.statement, &genuine));
}

/* An entry must decode the same after it has been encoded again. */
static void check_round_trip(const struct entry *entry)
{
    OWNED_BUFFER first = {0};
    OWNED_BUFFER second = {0};
    OWNED_ENTRY again = {0};
    CHECK_OK(statement_encode(entry, &first, &problem));
    CHECK_OK(statement_decode(&first, &again, &problem));
    CHECK_OK(statement_encode(&again, &second, &problem));
    CHECK(fuzz_same(&first, &second));
}

/* An imported entry is shown like any other, whatever its signer put in it. */
static void show(const struct entry *entry)
{
    json_auto_t *summary = NULL;
    OWNED_BUFFER words = {0};
    if (describe_summary(&broker, entry, &summary, &problem) == 0 &&
        describe_inputs(&broker, entry, &summary, &problem) == 0) {
        describe_command(summary, 5, &words);
        describe_variables(summary, 5, &words);
        grant_text_network(json_object_get(summary, "network"), &words);
    }
    describe_container(entry, &words);
    grant_text_grants(json_object_get(entry->request, "grants"), &words);
    CHECK(!words.failed);
}

static int accept_subject(void *context, const char *name, const struct digest *digest,
                          struct error *err)
{
    return 0;
}

static void try_statement(const struct buffer *statement, bool names_unknown_content)
{
    OWNED_BUFFER text = {0};
    OWNED_VERIFICATION result = {0};
    const struct entry *entry = &result.entry;
    struct keyring trusted = fuzz_keyring(2);
    fuzz_write_receipt(statement, 1, &text);
    int verified = verify_receipt(&trusted, fuzz_file(text.data, text.size), 0, &result, &problem);
    if (names_unknown_content) {
        CHECK(verified < 0 && problem.kind == ERROR_REFUSED);
        return;
    }
    CHECK_OK(verified);
    struct digest digest = receipt_digest(statement);
    CHECK(entry_id_is_valid(entry->self.id) && digest_equal(&entry->self.digest, &digest));
    /* The sanitizer does not see a text run over into the next field. */
    CHECK(strlen(entry->channel) <= CHANNEL_MAX && strlen(entry->origin) <= ORIGIN_DIGITS);
    CHECK(!entry_has_grants(entry) ||
          requirements_check(&result.requirements, REQUIREMENT(REQUIRE_HERMETIC), &problem) < 0);
    if (verify_subjects(entry, accept_subject, NULL, &problem) < 0)
        CHECK(problem.kind == ERROR_DAMAGED);
    check_round_trip(entry);
    show(entry);
}

void fuzz_one(struct cursor input)
{
    OWNED_BUFFER text = fuzz_copy(input.at, input.left);
    OWNED_ENTRY entry = {0};
    /* Signing is the slowest step, so it is skipped for a statement that does not decode. */
    if (statement_decode(&text, &entry, &problem) < 0)
        try_receipt(&text);
    else
        try_statement(&text, entry.names_unknown_content);
}
