/* Offers files, logs and the outputs of cells as MCP resources: outseal://ID/files/PATH,
 * outseal://ID/stdout, outseal://ID/stderr and outseal://ID/outputs/INDEX. A URI names one step, so
 * its content never changes. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/http_client.h"
#include "base/text.h"
#include "broker/channel/channel.h"
#include "broker/channel/missing_content.h"
#include "broker/mcp/tools.h"
#include "broker/view/describe_cell.h"
#include "broker/view/media_type.h"
#include "broker/view/retrieve.h"

#define SCHEME "outseal://"
#define FILES "files/"
#define OUTPUTS "outputs/"
#define FIRST_WITH_LINKS "2025-06-18"

enum {
    MAX_READ_BYTES = 4 * 1024 * 1024,
    MAX_ENCODED_TEXT_BYTES = MAX_READ_BYTES / 3 * 4,
    MAX_LISTED = 100,
};

static json_t *describe_resource(const char *id, const char *what, const char *path, uint64_t size)
{
    OWNED_BUFFER uri = {0};
    OWNED_MEMORY char *names = strdup(path);
    buffer_printf(&uri, SCHEME "%s/%s", id, what);
    for (char *name, *rest = names; (name = strsep(&rest, "/"));) {
        http_append_escaped(&uri, name);
        buffer_printf(&uri, "%s", rest ? "/" : "");
    }
    const char *name = path[0] ? path : what;
    return json_pack("{ss so ss* sI}", "uri", names && !uri.failed ? uri.data : NULL, "name",
                     value_from_lossy(name, strlen(name)), "mimeType",
                     path[0] ? media_guess_type(path) : "text/plain", "size", (json_int_t)size);
}

/* Takes ownership of the resource. */
static void add_link(struct tool_use *use, json_t *resource)
{
    json_auto_t *link = resource;
    value_set(&link, "type", json_string("resource_link"));
    if (methods_since(use->call, FIRST_WITH_LINKS))
        value_push(&use->links, TAKE(link));
}

void tool_use_add_link(struct tool_use *use, const char *id, const char *what, const char *path,
                       uint64_t size)
{
    add_link(use, describe_resource(id, what, path, size));
}

void tool_use_add_output_link(struct tool_use *use, const char *id, const char *name,
                              const char *type, uint64_t size)
{
    json_t *resource = describe_resource(id, name, "", size);
    value_set(&resource, "mimeType", json_string(type));
    add_link(use, resource);
}

struct resource_list {
    const char *id;
    json_t *list;
};

static int add_file(void *context, const char *path, const struct tree_entry *entry,
                    struct error *err)
{
    struct resource_list *resources = context;
    if (entry->type == NODE_FILE)
        value_push(&resources->list, describe_resource(resources->id, FILES, path, entry->size));
    return json_array_size(resources->list) == MAX_LISTED;
}

/* Lists the files at the top of the main channel, for a client that lets its user pick a file. */
int resources_list(struct mcp_call *call, json_t **result, struct error *err)
{
    OWNED_ENTRY head = {0};
    struct resource_list resources = {.id = head.self.id, .list = json_array()};
    int found = channel_head(call->broker, caller_prefix(call->broker), &head, err);
    if (found > 0)
        found =
            retrieve_listing(call->broker, head.self.id, STATE_OUTBOX, add_file, &resources, err);
    *result = json_pack("{so}", "resources", resources.list);
    return found < 0 ? -1 : 0;
}

int resources_list_templates(struct mcp_call *call, json_t **result, struct error *err)
{
    *result = json_pack("{s[{ss ss ss}]}", "resourceTemplates", "uriTemplate",
                        SCHEME "{step}/" FILES "{+path}", "name", "file", "description",
                        "A file as it was after a step");
    return 0;
}

static int locate_output(const struct broker *broker, const struct entry *entry, const char *index,
                         struct object *object, struct buffer *type, struct error *err)
{
    json_auto_t *cell = NULL;
    if (describe_cell_find_output(broker, entry, index, object, err) < 0 ||
        describe_cell(broker, entry, &cell, &(bool){0}, err) < 0)
        return -1;
    const json_t *outputs = json_object_get(cell, "outputs");
    buffer_printf(type, "%s",
                  value_text(json_array_get(outputs, strtoul(index, NULL, 10)), "mime"));
    return 0;
}

/* `type` gets the media type, if one is known. */
static int locate(const struct broker *broker, const char *uri, struct location *found,
                  struct object *object, struct buffer *type, struct error *err)
{
    const char *id =
        strncasecmp(uri, SCHEME, strlen(SCHEME)) == 0 ? uri + strlen(SCHEME) : uri + strlen(uri);
    size_t size = strcspn(id, "/:");
    const char *what = id[size] == '/' ? id + size + 1 : id + strlen(id);
    OWNED_BUFFER where = {0};
    buffer_append(&where, id, size);
    for (size_t i = 0; i < COUNT_OF(found->entry.streams); i++) {
        if (strcmp(what, entry_stream_name(i)) != 0)
            continue;
        if (ref_resolve(broker, buffer_text(&where), &found->entry, err) < 0)
            return -1;
        *object = found->entry.streams[i].kept;
        return found->entry.kind == ENTRY_RUN
                   ? 0
                   : error_set(err, ERROR_NOT_FOUND, "that step ran nothing");
    }
    if (strncmp(what, OUTPUTS, strlen(OUTPUTS)) == 0)
        return ref_resolve(broker, buffer_text(&where), &found->entry, err)
                   ?: locate_output(broker, &found->entry, what + strlen(OUTPUTS), object, type,
                                    err);
    buffer_printf(&where, ":");
    if (strncmp(what, FILES, strlen(FILES)) != 0 ||
        !http_append_unescaped(&where, what + strlen(FILES), strlen(what) - strlen(FILES)))
        return error_set(err, ERROR_INVALID, "write a resource as " SCHEME "ID/" FILES "PATH");
    if (retrieve_find_file(broker, where.data, STATE_OUTBOX, found, err) < 0)
        return -1;
    *object = (struct object){.digest = found->item.entry.digest, .size = found->item.entry.size};
    buffer_printf(type, "%s", media_guess_type(buffer_text(&found->path)) ?: "");
    return 0;
}

int resources_read(struct mcp_call *call, json_t **result, struct error *err)
{
    const char *uri = value_text(call->params, "uri");
    OWNED_LOCATION found = {0};
    OWNED_BUFFER bytes = {0};
    OWNED_BUFFER type = {0};
    struct object object = {0};
    if (locate(call->broker, uri, &found, &object, &type, err) < 0) {
        if (err->kind == ERROR_NOT_FOUND && !methods_since(call, FIRST_WITHOUT_HANDSHAKE))
            call->code = RPC_NO_SUCH_RESOURCE;
        return -1;
    }
    if (object.size > MAX_READ_BYTES)
        return error_set(
            err, ERROR_INVALID,
            "it is over the limit of %s; read a file in parts with read_file, or copy it "
            "out with 'outseal get'",
            units_size(MAX_READ_BYTES).text);
    if (object_load(call->broker->store, &object.digest, object.size, &bytes, err) < 0)
        return missing_content_explain(call->broker, &found.entry, &object.digest, err);
    const char *data = buffer_text(&bytes);
    bool text = strlen(data) == bytes.size && text_is_utf8(data, bytes.size);
    /* Escapes could make text larger than the 10 MiB that a client buffers, and base64 cannot. */
    json_auto_t *string = text ? json_string(data) : NULL;
    text = string && json_rpc_size(string) <= MAX_ENCODED_TEXT_BYTES;
    const char *usual = text ? "text/plain" : "application/octet-stream";
    *result = json_pack("{s[{ss ss so}]}", "contents", "uri", uri, "mimeType",
                        type.size > 0 ? type.data : usual, text ? "text" : "blob",
                        text ? TAKE(string) : value_from_base64(data, bytes.size));
    return 0;
}
