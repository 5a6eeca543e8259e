/* Names the channel, the series of steps that share their files, of a Model Context Protocol client
 * whose operator chose none. The name is mcp-CLIENT/NAME-HASH, so each client has its own files in
 * each project.
 *
 * CLIENT is the name that the client gives itself. NAME is the base name of the working folder, and
 * HASH is the start of the digest of that folder's real path. Every such channel has exactly two
 * parts, so none lies beneath another and no client can see the files of another. */
#pragma once

#include "artifacts/receipt/entry.h"

/* `client` may be any text, and is empty if the client gave no name. `folder` is a real path. */
void default_channel_name(const char *client, const char *folder,
                          char channel[static CHANNEL_MAX + 1]);
