/* Fuzzes the names that a caller gives, which are channel names, image names, and REF:PATH looked
 * up in a small store. */
#include <fcntl.h>
#include <stdio.h>

#include "artifacts/image/name.h"
#include "broker/channel/channel.h"
#include "broker/channel/put.h"
#include "broker/channel/ref.h"
#include "tests/fuzz/fuzz.h"

#define CHANNEL "team/a.b"

static struct broker broker;
static struct entry entries[3]; /* These are the channel's entries, oldest first. */

void fuzz_prepare(void)
{
    static const char *const paths[] = {"top", "in/a/folder", "outbox/again"};
    CHECK_OK(broker_open(&broker, fuzz_folder(), &(struct keyring){0}, &problem));
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        OWNED_UPLOADED sent = {0};
        CHECK(uploaded_add(&sent, paths[i], &problem));
        CHECK_OK(
            put_uploaded(&broker, CHANNEL, &sent, &(struct put_options){0}, &entries[i], &problem));
    }
    fuzz_seed(entries[0].self.id, strlen(entries[0].self.id));
    fuzz_seed(entries[2].self.id + strlen(ENTRY_ID_PREFIX), REF_LEAST_DIGITS);
    SEED(CHANNEL "~1:/outbox/in//./a/folder");
    SEED(CHANNEL "~:top/../top");
    SEED(CHANNEL "~18446744073709551617");
    fuzz_seed_long("", 'a', CHANNEL_MAX, "~2:outbox/again");
    SEED("sha256");
    SEED("docker://index.docker.io/library/python:3.12-slim");
    fuzz_seed_long("[::1]:5000/a__b/c.d:T@sha256:", 'A', 64, "");
    fuzz_seed_long("localhost/", 'a', 151, ":latest");
}

/* Works out what the REF means, independently of the code under test. */
static void check_entry(const char *text, const struct entry *found)
{
    size_t size = strcspn(text, "~:");
    bool counted = text[size] == '~' && strspn(text + size + 1, DIGITS) > 0;
    uint64_t steps = counted ? strtoull(text + size + 1, NULL, 10) : text[size] == '~';
    size_t from = COUNT_OF(entries) - 1;
    if (size != strlen(CHANNEL) || strncmp(text, CHANNEL, size) != 0) {
        size_t skip = strncasecmp(text, "run_", 4) == 0 ? 0 : 4;
        CHECK(size + skip >= 4 + REF_LEAST_DIGITS);
        while (strncasecmp(entries[from].self.id + skip, text, size) != 0)
            CHECK(from-- > 0);
    }
    CHECK(steps <= from);
    CHECK_TEXT(found->self.id, entries[from - steps].self.id);
}

static void check_path(const char *text)
{
    OWNED_BUFFER tidy = {0};
    OWNED_BUFFER again = {0};
    OWNED_BUFFER fenced = {0};
    if (ref_normalize_path(text, &tidy, &problem) < 0 || tidy.size == 0)
        return;
    buffer_printf(&fenced, "/%s/", tidy.data);
    CHECK(!strstr(fenced.data, "//") && !strstr(fenced.data, "/./") &&
          !strstr(fenced.data, "/../"));
    CHECK_OK(ref_normalize_path(tidy.data, &again, &problem));
    CHECK(fuzz_same(&tidy, &again));
}

/* The parts of an image's name go into a URL without escaping. */
static void check_image(const char *text)
{
    struct image_name name;
    struct image_name again;
    if (image_name_parse(text, &name, &problem) < 0)
        return;
    CHECK(fuzz_is_made_of(name.registry, LOWER DIGITS ".-:[]"));
    CHECK(fuzz_is_made_of(name.repository, LOWER DIGITS "._-/") && !strstr(name.repository, "/."));
    CHECK(fuzz_is_made_of(name.tag, LOWER UPPER DIGITS "._-") && name.tag[0] != '.');
    CHECK(name.tag[0] || name.has_digest);
    CHECK_OK(image_name_parse(name.text, &again, &problem));
    CHECK_TEXT(name.text, again.text);
    CHECK(image_name_same_repository(&name, &again) && digest_equal(&name.digest, &again.digest));
}

void fuzz_one(struct cursor input)
{
    OWNED_MEMORY char *text = fuzz_take_text(&input);
    OWNED_LOCATION location = {0};
    if (ref_locate(&broker, text, STATE_OUTBOX, &location, &problem) == 0)
        check_entry(text, &location.entry);
    else
        CHECK(problem.kind == ERROR_INVALID || problem.kind == ERROR_NOT_FOUND);
    if (channel_check_name(text, &problem) == 0)
        CHECK(ref_check(text, &problem) == 0 && !strchr(text, '~') && !strstr(text, "/."));
    check_path(text);
    check_image(text);
}
