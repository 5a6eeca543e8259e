#include "broker/mcp/tool_result.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/view/media_type.h"

enum {
    /* Claude Desktop refuses a result of over 1 MB. The rest is for the message around the result.
     */
    MAX_RESULT_BYTES = 996 * 1000,
    MAX_PICTURE_BYTES = 720 * KIB, /* Base64 makes this 983,040 bytes. */
    MAX_PICTURES = 4,
    MAX_PIXELS = 8000, /* on either side, beyond which Claude's API refuses the whole request */
    MAX_NAME_BYTES = 200,
};

static void tell_no_room(struct tool_use *use, const char *name)
{
    buffer_printf(&use->note, "This answer has no room for the picture %.*s%s. ", MAX_NAME_BYTES,
                  name, use->runs_code ? "; show it by itself" : "; make a smaller copy");
}

bool tool_result_takes_pictures(const struct tool_use *use)
{
    return json_array_size(use->pictures) < MAX_PICTURES;
}

int tool_result_add_picture(struct tool_use *use, const char *name, const struct object *object,
                            struct error *err)
{
    OWNED_BUFFER bytes = {0};
    if (object->size > MAX_PICTURE_BYTES) {
        buffer_printf(&use->note, "The picture %.*s is over %s; make a smaller copy to see it. ",
                      MAX_NAME_BYTES, name, units_size(MAX_PICTURE_BYTES).text);
        return 1;
    }
    if (object_load(use->broker->store, &object->digest, object->size, &bytes, err) < 0)
        return -1;
    uint64_t pixels = media_image_longest_side(&bytes);
    if (pixels > MAX_PIXELS)
        buffer_printf(
            &use->note,
            "The picture %.*s has a side of over %d pixels; make a smaller copy to see it. ",
            MAX_NAME_BYTES, name, MAX_PIXELS);
    else if (pixels > 0)
        value_push(&use->pictures,
                   json_pack("{so s{ss so ss}}", "name", value_from_lossy(name, strlen(name)),
                             "item", "type", "image", "data",
                             value_from_base64(bytes.data, bytes.size), "mimeType",
                             media_image_type(&bytes)));
    return pixels > 0;
}

/* Some clients give the model only the structuredContent of a result that has it, so a result with
 * a picture has none. */
static json_t *assemble(struct tool_use *use)
{
    const struct buffer *note = &use->note;
    OWNED_BUFFER text = {0};
    if (note->size > 0)
        value_set(&use->answer, "note",
                  value_from_lossy(note->data, note->size - (note->data[note->size - 1] == ' ')));
    if (!use->pictures || !use->links || note->failed ||
        value_dump(use->answer, JSON_COMPACT, &text, &(struct error){0}) < 0)
        return NULL;
    json_t *content = json_pack("[{ss ss}]", "type", "text", "text", text.data);
    for (size_t i = 0; i < json_array_size(use->pictures); i++)
        value_push(&content,
                   json_incref(json_object_get(json_array_get(use->pictures, i), "item")));
    for (size_t i = 0; i < json_array_size(use->links); i++)
        value_push(&content, json_incref(json_array_get(use->links, i)));
    return json_pack("{so sO* sb}", "content", content, "structuredContent",
                     json_array_size(use->pictures) > 0 ? NULL : use->answer, "isError",
                     use->failed);
}

static size_t find_largest(const json_t *pictures)
{
    size_t largest = 0;
    size_t most = 0;
    for (size_t i = 0; i < json_array_size(pictures); i++) {
        const json_t *item = json_object_get(json_array_get(pictures, i), "item");
        size_t size = json_string_length(json_object_get(item, "data"));
        largest = size >= most ? i : largest;
        most = size >= most ? size : most;
    }
    return largest;
}

json_t *tool_result_make(struct tool_use *use)
{
    for (;;) {
        json_auto_t *result = assemble(use);
        if (!result || json_array_size(use->pictures) == 0 ||
            json_rpc_size(result) <= MAX_RESULT_BYTES)
            return TAKE(result);
        size_t largest = find_largest(use->pictures);
        tell_no_room(use, value_text(json_array_get(use->pictures, largest), "name"));
        json_array_remove(use->pictures, largest);
    }
}

/* Returns the size of an error message without any advice to run a command, which a model cannot
 * follow. */
static size_t size_without_commands(const char *message)
{
    const char *command = strstr(message, "'outseal ");
    const char *cure = command ? memrchr(message, ';', (size_t)(command - message)) : NULL;
    return cure ? (size_t)(cure - message) : strlen(message);
}

json_t *tool_result_make_failure(const struct error *failure, const struct buffer *news)
{
    OWNED_BUFFER text = {0};
    buffer_append(&text, failure->message, size_without_commands(failure->message));
    if (news->size > 0)
        buffer_printf(&text, "\n%.*s", (int)news->size - 1, news->data);
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text",
                     value_from_lossy(text.data, text.size), "isError", true);
}
