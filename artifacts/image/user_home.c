#include "artifacts/image/user_home.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"

/* These number the fields of a line of /etc/passwd. */
enum {
    FIELD_NAME = 0,
    FIELD_UID = 2,
    FIELD_HOME = 5,
};

#define MAX_PASSWD MIB

static bool sets_home(const struct image *image)
{
    for (const char *item = NULL; (item = buffer_next_item(&image->environment, item));)
        if (strncmp(item, "HOME=", strlen("HOME=")) == 0)
            return true;
    return false;
}

/* Leaves `text` empty if the image has no such file. */
static int read_passwd(struct store *store, const struct image *image, struct buffer *text,
                       struct error *err)
{
    struct tree_item item;
    struct sink sink = sink_to_buffer(text);
    if (tree_lookup(store, &image->tree, "etc/passwd", &item, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    if (item.entry.type != NODE_FILE || item.entry.size > MAX_PASSWD)
        return 0;
    return object_read(store, &item.entry.digest, &sink, err);
}

/* Returns the user's folder, or NULL. The text is split in place. */
static const char *find_home(char *passwd, const char *user, bool is_uid)
{
    for (char *line; (line = strsep(&passwd, "\n"));) {
        const char *fields[FIELD_HOME + 1];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&line, ":") ?: "";
        if (strcmp(fields[is_uid ? FIELD_UID : FIELD_NAME], user) == 0)
            return fields[FIELD_HOME];
    }
    return NULL;
}

int image_add_user_home(struct store *store, const char *user, struct image *image,
                        struct error *err)
{
    char name[IMAGE_USER_MAX + 1];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(user, ":"), user);
    bool is_uid = !name[strspn(name, "0123456789")];
    if (!name[0] || strcmp(name, "root") == 0 || strcmp(name, "0") == 0 || sets_home(image))
        return 0;
    OWNED_BUFFER text = {0};
    if (image->has_tree && read_passwd(store, image, &text, err) < 0)
        return -1;
    if (!image->has_tree && !is_uid)
        buffer_printf(&text, "/home/%s", name);
    const char *home = image->has_tree ? find_home(text.data, name, is_uid) : text.data;
    if (home && home[0] == '/' && strlen(home) < PATH_MAX) {
        buffer_printf(&image->environment, "HOME=");
        buffer_append_item(&image->environment, home);
    }
    return buffer_check(&text, err) < 0 ? -1 : buffer_check(&image->environment, err);
}
