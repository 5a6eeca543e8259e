#include "artifacts/git/credentials.h"

#include <fnmatch.h>
#include <string.h>

#include "artifacts/git/config.h"

#define URL_ENDS " \t\r\n\"<>"

/* These three lists are patterns for fnmatch, and match in any letter case. */
static const char *const secret_keys[] = {
    "extraheader", "*pass",    "*passw*",     "*passphrase*", "*token",
    "*secret*",    "*api*key", "*access*key", "*credential",  "*credentials",
};
static const char *const secret_values[] = {"*authorization:*", "*private-token:*", "*password=*",
                                            "*sshpass *"};
static const char *const secret_queries[] = {"*token*=*", "*key*=*",  "*secret*=*",
                                             "*pass*=*",  "*auth*=*", "*sig*=*"};

static bool matches_any(const char *text, const char *const patterns[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Returns the "@" that ends the login of a URL without its scheme, or NULL. People paste passwords
 * that hold a slash, so where a colon is followed by no port the whole URL is searched. */
static const char *find_login_end(const char *url)
{
    size_t size = strcspn(url, "/");
    const char *end = memrchr(url, '@', size);
    const char *colon = url[0] == '[' ? NULL : memchr(url, ':', size);
    if (!end && colon && colon + 1 + strspn(colon + 1, "0123456789") != url + size)
        return strrchr(url, '@');
    return end;
}

/* `url` has no scheme, and its query may be cut off. */
static void append_clean_url(struct buffer *to, char *url, bool keeps_user)
{
    const char *login_end = find_login_end(url);
    if (login_end && keeps_user)
        buffer_printf(to, "%.*s@", (int)strcspn(url, ":@"), url);
    const char *host = login_end ? login_end + 1 : url;
    char *query = strchr(host, '?');
    if (query && matches_any(query, secret_queries, COUNT_OF(secret_queries)))
        *query = '\0';
    buffer_printf(to, "%s", host);
}

int credentials_strip_urls(struct buffer *text, struct error *err)
{
    OWNED_BUFFER clean = {0};
    const char *at = buffer_text(text);
    const char *end = at + text->size;
    for (const char *mark; (mark = memmem(at, (size_t)(end - at), "://", 3));) {
        const char *start = mark + 3;
        const char *next = start;
        /* A URL ends where another begins, as in the path of a proxy's URL. */
        while (!strchr(URL_ENDS, *next) && strncmp(next, "://", 3) != 0)
            next++;
        OWNED_MEMORY char *url = strndup(start, (size_t)(next - start));
        if (!url)
            return error_memory(err);
        bool is_ssh = mark - at >= 3 && strncmp(mark - 3, "ssh", 3) == 0;
        buffer_append(&clean, at, (size_t)(start - at));
        append_clean_url(&clean, url, is_ssh);
        at = next;
    }
    buffer_append(&clean, at, (size_t)(end - at));
    if (buffer_check(&clean, err) < 0)
        return -1;
    bool changed = clean.size != text->size;
    struct buffer original = *text;
    *text = clean;
    clean = original;
    return changed;
}

struct config_writer {
    struct buffer text;
    struct buffer section; /* the last heading, as SECTION or SECTION.SUBSECTION */
    bool changed;
};

static void config_writer_free(struct config_writer *writer)
{
    buffer_free(&writer->text);
    buffer_free(&writer->section);
}

static void append_quoted(struct buffer *to, const char *text)
{
    buffer_printf(to, "\"");
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            buffer_printf(to, "\\");
        buffer_append(to, *text == '\n' ? "n" : text, 1);
    }
    buffer_printf(to, "\"");
}

static void write_heading(struct config_writer *writer, const char *section)
{
    if (strcmp(buffer_text(&writer->section), section) == 0)
        return;
    buffer_truncate(&writer->section, 0);
    buffer_printf(&writer->section, "%s", section);
    size_t size = strcspn(section, ".");
    buffer_printf(&writer->text, "[%.*s%s", (int)size, section, section[size] ? " " : "");
    if (section[size])
        append_quoted(&writer->text, section + size + 1);
    buffer_printf(&writer->text, "]\n");
}

static void write_value(struct buffer *to, const char *value)
{
    size_t size = strlen(value);
    buffer_printf(to, " = ");
    if (size == 0 || value[0] == ' ' || value[size - 1] == ' ' || strpbrk(value, "\"\\#;\t\r\n"))
        append_quoted(to, value);
    else
        buffer_append(to, value, size);
}

static bool is_secret(const char *name, const char *key, const char *value)
{
    return strncmp(name, "credential.", strlen("credential.")) == 0 ||
           matches_any(key, secret_keys, COUNT_OF(secret_keys)) ||
           matches_any(value, secret_values, COUNT_OF(secret_values));
}

static int write_setting(void *context, const char *name, const char *value, struct error *err)
{
    struct config_writer *writer = context;
    const char *dot = strrchr(name, '.');
    const char *key = dot ? dot + 1 : name;
    if (is_secret(name, key, value ?: "")) {
        writer->changed = true;
        return 0;
    }
    /* A proxy's URL may be written without its scheme. */
    const char *login_end =
        value && strcmp(key, "proxy") == 0 && !strstr(value, "://") ? strrchr(value, '@') : NULL;
    OWNED_BUFFER section = {0};
    OWNED_BUFFER clean = {0};
    buffer_append(&section, name, dot ? (size_t)(dot - name) : 0);
    buffer_printf(&clean, "%s", login_end ? login_end + 1 : value ?: "");
    if (buffer_check(&section, err) < 0 || buffer_check(&clean, err) < 0 ||
        credentials_strip_urls(&section, err) < 0 || credentials_strip_urls(&clean, err) < 0)
        return -1;
    writer->changed |= clean.size != strlen(value ?: "") || (dot && name + section.size != dot);

    write_heading(writer, buffer_text(&section));
    buffer_printf(&writer->text, "\t%s", key);
    if (value)
        write_value(&writer->text, buffer_text(&clean));
    buffer_printf(&writer->text, "\n");
    return buffer_check(&writer->section, err);
}

/* People comment out a setting that they have replaced, with its token still in it. */
static bool has_secret_comment(const struct buffer *text)
{
    static const char *const words[] = {"extraheader", "authorization", "token", "pass", "secret"};
    for (const char *at = buffer_text(text); (at = strpbrk(at, "#;"));) {
        const char *end = strchrnul(at, '\n');
        for (; at < end; at++)
            for (size_t i = 0; i < COUNT_OF(words); i++)
                if (strncasecmp(at, words[i], strlen(words[i])) == 0)
                    return true;
    }
    return false;
}

int credentials_strip_config(struct buffer *text, struct error *err)
{
    OWNED(config_writer_free) struct config_writer writer = {.changed = has_secret_comment(text)};
    if (gitconfig_parse(text, write_setting, &writer, err) < 0 ||
        buffer_check(&writer.text, err) < 0)
        return -1;
    int changed = writer.changed ? 1 : credentials_strip_urls(text, err);
    if (changed <= 0)
        return changed;
    struct buffer original = *text;
    *text = writer.text;
    writer.text = original;
    return 1;
}
