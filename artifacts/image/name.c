#include "artifacts/image/name.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define OFFICIAL "library/"
#define LOWER_OR_DIGIT "abcdefghijklmnopqrstuvwxyz0123456789"

bool image_name_is_host(const char *text)
{
    return !text || strcasecmp(text, IMAGE_HOST) == 0;
}

bool image_digest_parse(const char *text, struct digest *digest)
{
    size_t prefix = strlen("sha256:");
    return text && strncmp(text, "sha256:", prefix) == 0 && digest_parse(text + prefix, digest);
}

static bool copy_lower(char *to, size_t room, const char *from, size_t size)
{
    for (size_t i = 0; i < size && size < room; i++)
        to[i] = (char)tolower((uint8_t)from[i]);
    return size < room;
}

static bool is_registry(const char *text)
{
    bool bracketed = text[0] == '[';
    size_t size =
        bracketed ? strspn(text + 1, "0123456789abcdef:") + 1 : strspn(text, LOWER_OR_DIGIT ".-");
    if (bracketed ? text[size++] != ']' : !isalnum((uint8_t)text[0]))
        return false;
    size_t digits = text[size] == ':' ? strspn(text + size + 1, "0123456789") : 0;
    return text[size + (digits > 0) + digits] == '\0';
}

/* A repository is a series of words, joined by a slash or by dots, dashes and underscores. */
static bool is_repository(const char *at)
{
    for (size_t word; (word = strspn(at, LOWER_OR_DIGIT)) > 0;) {
        at += word;
        if (!*at)
            return true;
        at += *at == '/' ? 1 : strspn(at, "._-");
    }
    return false;
}

static bool is_tag(const char *tag)
{
    for (const char *at = tag; *at; at++)
        if (!isalnum((uint8_t)*at) && *at != '_' && (at == tag || !strchr(".-", *at)))
            return false;
    return tag[0];
}

static bool split(const char *text, struct image_name *name)
{
    const char *end = text + strcspn(text, "@");
    struct digest_text digest = {0};
    name->has_digest = *end;
    if (*end && (!copy_lower(digest.text, sizeof digest.text, end + 1, strlen(end + 1)) ||
                 !image_digest_parse(digest.text, &name->digest)))
        return false;

    size_t first = strcspn(text, "/@");
    if (text[first] == '/' && (strcspn(text, ".:") < first ||
                               strncasecmp(text, "localhost/", strlen("localhost/")) == 0)) {
        if (!copy_lower(name->registry, sizeof name->registry, text, first) ||
            !is_registry(name->registry))
            return false;
        text += first + 1;
    }
    const char *colon = text + strcspn(text, ":@");
    if (colon < end && (snprintf(name->tag, sizeof name->tag, "%.*s", (int)(end - colon - 1),
                                 colon + 1) >= (int)sizeof name->tag ||
                        !is_tag(name->tag)))
        return false;
    return copy_lower(name->repository, sizeof name->repository - strlen(OFFICIAL), text,
                      (size_t)(colon - text)) &&
           is_repository(name->repository);
}

/* Fills in the default registry, namespace and tag, and writes the canonical text. */
static void complete(struct image_name *name)
{
    char *repository = name->repository;
    bool on_hub = !name->registry[0] || strcmp(name->registry, IMAGE_DOCKER_HUB) == 0 ||
                  strcmp(name->registry, "index." IMAGE_DOCKER_HUB) == 0;
    if (on_hub)
        snprintf(name->registry, sizeof name->registry, IMAGE_DOCKER_HUB);
    if (on_hub && !strchr(repository, '/')) {
        memmove(repository + strlen(OFFICIAL), repository, strlen(repository) + 1);
        memcpy(repository, OFFICIAL, sizeof OFFICIAL - 1);
    }
    if (!name->tag[0] && !name->has_digest)
        snprintf(name->tag, sizeof name->tag, "latest");

    bool official = on_hub && strncmp(repository, OFFICIAL, strlen(OFFICIAL)) == 0 &&
                    !strchr(repository + strlen(OFFICIAL), '/');
    /* The registry is spelled out if the first word would otherwise be read as a host's name, or
     * "sha256:TAG" as a digest. */
    bool implied = on_hub && strcmp(repository, OFFICIAL "sha256") != 0 &&
                   strcspn(repository, ".") > strcspn(repository, "/") &&
                   strncmp(repository, "localhost/", strlen("localhost/")) != 0;
    snprintf(name->text, sizeof name->text, "%s%s%s%s%s%s%s", implied ? "" : name->registry,
             implied ? "" : "/", repository + (official ? strlen(OFFICIAL) : 0),
             name->tag[0] ? ":" : "", name->tag, name->has_digest ? "@" : "",
             name->has_digest ? digest_name(&name->digest).text : "");
}

int image_name_parse(const char *text, struct image_name *name, struct error *err)
{
    *name = (struct image_name){0};
    if (image_name_is_host(text))
        return error_set(err, ERROR_INVALID,
                         "'" IMAGE_HOST "' is this system's own /usr; choose another name");
    if (strncasecmp(text, "docker://", strlen("docker://")) == 0)
        text += strlen("docker://");
    if (strncasecmp(text, "sha256:", strlen("sha256:")) == 0 || !split(text, name))
        return error_set(err, ERROR_INVALID,
                         "'%s' is not an image's name; write it like python:3.12-slim or "
                         "registry.example.org/team/tool@sha256:HEX",
                         text);
    complete(name);
    return 0;
}

bool image_name_same_repository(const struct image_name *a, const struct image_name *b)
{
    return strcmp(a->registry, b->registry) == 0 && strcmp(a->repository, b->repository) == 0;
}
