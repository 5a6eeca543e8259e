#include "broker/verify/requirement.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/core/exit_status.h"

static const char *const names[REQUIREMENT_COUNT] = {
    "success", "all-success", "no-network", "pinned-image", "fresh", "hermetic", "complete",
};

#define NEEDS_NO_NETWORK (REQUIREMENT(REQUIRE_HERMETIC) | REQUIREMENT(REQUIRE_NO_NETWORK))

static const struct {
    const char *kind;
    unsigned breaks;
} grant_kinds[] = {
    {"host", NEEDS_NO_NETWORK},
    {"read_host", NEEDS_NO_NETWORK},
    {"host_secret", NEEDS_NO_NETWORK},
    {"gateway", NEEDS_NO_NETWORK},
    {"url", NEEDS_NO_NETWORK},
    {"publish", NEEDS_NO_NETWORK},
    {"session", 0}, /* The entry's own `session` is what breaks `fresh`. */
    {"mount", REQUIREMENT(REQUIRE_HERMETIC)},
    {"secret", REQUIREMENT(REQUIRE_HERMETIC)},
    {"writable_root", 0}, /* The changes are sealed, and nothing comes in from outside. */
};

const char *requirement_name(enum requirement which)
{
    return names[which];
}

static int not_a_requirement(const char *word, size_t size, struct error *err)
{
    OWNED_BUFFER choices = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buffer_printf(&choices, "%s%s", i > 0 ? ", " : "", names[i]);
    return error_set(err, ERROR_INVALID, "there is no requirement '%.*s'; choose from %s",
                     (int)size, word, buffer_text(&choices));
}

int requirements_parse(const struct buffer *lists, unsigned *wanted, struct error *err)
{
    static const char between[] = ", \t\r\n";
    for (const char *list = NULL; (list = buffer_next_item(lists, list));) {
        const char *word = list + strspn(list, between);
        do {
            size_t size = strcspn(word, between);
            size_t i = 0;
            while (i < COUNT_OF(names) &&
                   (strncasecmp(word, names[i], size) != 0 || names[i][size]))
                i++;
            if (i == COUNT_OF(names))
                return not_a_requirement(word, size, err);
            *wanted |= REQUIREMENT(i);
            word += size + strspn(word + size, between);
        } while (*word);
    }
    return 0;
}

void requirements_break(struct requirements *all, unsigned which, const char *format, ...)
{
    char reason[sizeof *all->breach];
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    for (size_t i = 0; i < REQUIREMENT_COUNT; i++)
        if (which & REQUIREMENT(i) && !all->breach[i][0])
            memcpy(all->breach[i], reason, sizeof reason);
}

static void evaluate_grant(struct requirements *all, const struct entry *entry, const json_t *grant)
{
    const char *kind = value_text(grant, "kind");
    for (size_t i = 0; i < COUNT_OF(grant_kinds); i++) {
        if (strcmp(kind, grant_kinds[i].kind) == 0) {
            requirements_break(all, grant_kinds[i].breaks, "%s had a %s grant", entry->self.id,
                               kind);
            return;
        }
    }
    requirements_break(all, EVERY_REQUIREMENT, "%s had a grant of an unknown kind; upgrade Outseal",
                       entry->self.id);
}

void requirements_evaluate(struct requirements *all, const struct entry *entry)
{
    const char *id = entry->self.id;
    const json_t *grants = json_object_get(entry->request, "grants");
    if (entry->kind == ENTRY_UNKNOWN)
        requirements_break(all, EVERY_REQUIREMENT, "%s is of an unknown kind; upgrade Outseal", id);
    if (!json_is_array(grants))
        evaluate_grant(all, entry, NULL);
    for (size_t i = 0; i < json_array_size(grants); i++)
        evaluate_grant(all, entry, json_array_get(grants, i));
    if (entry->kind != ENTRY_RUN)
        return;
    if (session_entry_event(entry) != SESSION_EVENT_NONE)
        requirements_break(all, REQUIREMENT(REQUIRE_FRESH) | REQUIREMENT(REQUIRE_HERMETIC),
                           "%s came from a session", id);
    if (!status_is_success(&entry->outcome))
        requirements_break(all, REQUIREMENT(REQUIRE_ALL_SUCCESS), "%s ended with %s", id,
                           status_verdict(entry).text);
    if (!entry->image)
        requirements_break(all, REQUIREMENT(REQUIRE_PINNED_IMAGE) | REQUIREMENT(REQUIRE_HERMETIC),
                           "%s ran on the host image, which is not pinned", id);
}

void requirements_evaluate_inputs(struct requirements *all, const struct entry *entry,
                                  const json_t *inputs)
{
    bool known = true;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *source = value_text(json_array_get(inputs, i), "source");
        /* A replay takes a URL input from the store, so it has no grant that would show the
         * download. */
        if (strcmp(source, "url") == 0)
            requirements_break(all, NEEDS_NO_NETWORK, "%s had an input from a URL", entry->self.id);
        else
            known &= strcmp(source, "host") == 0 || strcmp(source, "caller") == 0 ||
                     strcmp(source, "code") == 0 || strcmp(source, "entry") == 0 ||
                     strcmp(source, "outseal") == 0;
    }
    if (!known)
        requirements_break(all, EVERY_REQUIREMENT, "%s had an input from an unknown source",
                           entry->self.id);
}

int requirements_check(const struct requirements *all, unsigned wanted, struct error *err)
{
    OWNED_BUFFER unmet = {0};
    for (size_t i = 0; i < REQUIREMENT_COUNT; i++)
        if (wanted & REQUIREMENT(i) && all->breach[i][0])
            buffer_printf(&unmet, "%s'%s' does not hold: %s", unmet.size > 0 ? "; " : "", names[i],
                          all->breach[i]);
    if (buffer_check(&unmet, err) < 0)
        return -1;
    return unmet.size > 0 ? error_set(err, ERROR_DAMAGED, "%s", unmet.data) : 0;
}
