#include "artifacts/receipt/labels.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"

int labels_check_one(const char *label, struct error *err)
{
    size_t size = strspn(label, KEY_CHARACTERS);
    if (size == 0 || size > LABEL_KEY_MAX || label[size] != '=')
        return error_set(
            err, ERROR_INVALID,
            "'%.100s' is not a label; write KEY=VALUE, where KEY has up to %d letters, "
            "digits, '.', '_', '-' and '/'",
            label, LABEL_KEY_MAX);
    const char *value = label + size + 1;
    if (strlen(value) > LABEL_VALUE_MAX || !text_is_utf8(value, strlen(value)))
        return error_set(err, ERROR_INVALID,
                         "the label %.*s needs a value of at most %d bytes of UTF-8", (int)size,
                         label, LABEL_VALUE_MAX);
    return 0;
}

int labels_check(const struct buffer *labels, struct error *err)
{
    size_t count = 0;
    for (const char *label = NULL; labels && (label = buffer_next_item(labels, label));) {
        if (++count > LABELS_MAX)
            return error_set(err, ERROR_INVALID, "there are more than %d labels; give fewer",
                             LABELS_MAX);
        if (labels_check_one(label, err) < 0)
            return -1;
        size_t size = strcspn(label, "=");
        for (const char *other = NULL; (other = buffer_next_item(labels, other)) != label;)
            if (strncmp(other, label, size + 1) == 0)
                return error_set(err, ERROR_INVALID, "the label %.*s is given twice; keep one",
                                 (int)size, label);
    }
    return 0;
}

void labels_sign(const struct buffer *labels, json_t **request)
{
    if (!labels || labels->size == 0)
        return;
    json_t *object = json_object();
    for (const char *label = NULL; (label = buffer_next_item(labels, label));) {
        char key[LABEL_KEY_MAX + 1];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(label, "="), label);
        value_set(&object, key, json_string(strchr(label, '=') + 1));
    }
    value_set(request, "labels", object);
}

void labels_append_text(const json_t *request, struct buffer *to)
{
    const char *key;
    const json_t *value;
    size_t start = to->size;
    json_object_foreach (json_object_get(request, "labels"), key, value) {
        buffer_printf(to, "%s%s=", to->size > start ? " " : "", key);
        text_append_shell_word(to, json_string_value(value) ?: "");
    }
}
