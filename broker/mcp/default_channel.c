#include "broker/mcp/default_channel.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* These lengths leave 37 bytes of a channel's name for the channels that the model makes. */
enum {
    CLIENT_BYTES = 32,
    CLIENT_HASH_DIGITS = 8,
    FOLDER_BYTES = 40,
    FOLDER_HASH_DIGITS = 12,
};

/* Copies `text` as one part of a channel's name, which begins with a letter or a digit. One dash
 * stands for each sequence of bytes that a name cannot hold. */
static void copy_as_name(const char *text, char *name, size_t most)
{
    size_t size = 0;
    for (const char *at = text; *at && size < most; at++) {
        if (isalnum((uint8_t)*at) || (size > 0 && strchr("._-", *at)))
            name[size++] = *at;
        else if (size > 0 && name[size - 1] != '-')
            name[size++] = '-';
    }
    name[size] = '\0';
}

/* A name that had to be altered ends in a digest of the original, so that two clients whose names
 * are altered to the same text still get different channels. */
static void name_client(const char *client, char name[static CLIENT_BYTES + 1])
{
    copy_as_name(client, name, CLIENT_BYTES);
    if (strcmp(name, client) == 0)
        return;
    struct digest digest = digest_of_text(client);
    size_t size = strnlen(name, CLIENT_BYTES - strlen("-") - CLIENT_HASH_DIGITS);
    snprintf(name + size, CLIENT_BYTES + 1 - size, "%s%.*s", size > 0 ? "-" : "",
             CLIENT_HASH_DIGITS, digest_hex(&digest).text);
}

void default_channel_name(const char *client, const char *folder,
                          char channel[static CHANNEL_MAX + 1])
{
    char client_name[CLIENT_BYTES + 1];
    char folder_name[FOLDER_BYTES + 1];
    struct digest digest = digest_of_text(folder);
    name_client(client[0] ? client : "unknown", client_name);
    copy_as_name(strrchr(folder, '/') + 1, folder_name, FOLDER_BYTES);
    snprintf(channel, CHANNEL_MAX + 1, "mcp-%s/%s-%.*s", client_name,
             folder_name[0] ? folder_name : "folder", FOLDER_HASH_DIGITS, digest_hex(&digest).text);
}
