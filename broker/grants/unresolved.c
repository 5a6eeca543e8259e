#include "broker/grants/unresolved.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/missing_content.h"
#include "executor/network_protocol.h"

enum {
    MAX_NAMES = 8,
};

int unresolved_store(const struct broker *broker, const struct egress_rules *egress_rules,
                     const char *names, struct entry *entry, struct error *err)
{
    char copy[INIT_UNRESOLVED_BYTES];
    snprintf(copy, sizeof copy, "%s", names);
    OWNED_BUFFER lines = {0};
    size_t count = 0;
    for (char *rest = copy; rest && count < MAX_NAMES;) {
        struct host host;
        if (host_parse(strsep(&rest, " "), PORT_HTTPS, &host, &(struct error){0}) == 0 &&
            !host.literal && !egress_rules_find_secret(egress_rules, host.name, &(size_t){0})) {
            buffer_printf(&lines, "%s\n", host.name);
            count++;
        }
    }
    if (count == 0)
        return 0;
    struct object list;
    if (buffer_check(&lines, err) < 0 ||
        object_put(broker->store, lines.data, lines.size, &list, err) < 0)
        return -1;
    entry->unresolved = (struct optional_digest){.present = true, .digest = list.digest};
    return 0;
}

int unresolved_load(const struct broker *broker, const struct entry *entry, json_t **names,
                    struct error *err)
{
    const struct digest *digest = &entry->unresolved.digest;
    OWNED_BUFFER lines = {0};
    if (entry->unresolved.present &&
        object_load(broker->store, digest, INIT_UNRESOLVED_BYTES, &lines, err) < 0) {
        if (missing_content_tolerate(broker, entry, digest, err) < 0)
            return error_wrap(err, "the unresolved names");
        buffer_truncate(&lines, 0);
    }
    *names = json_array();
    for (const char *at = buffer_text(&lines), *end; (end = strchr(at, '\n')); at = end + 1)
        value_push(names, value_from_lossy(at, (size_t)(end - at)));
    return *names ? 0 : error_memory(err);
}
