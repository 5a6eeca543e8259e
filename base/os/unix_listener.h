/* Listens on a Unix socket in a folder, even if the folder's path is too long for a socket
 * address. */
#pragma once

#include <sys/socket.h>

/* Anyone who can reach the name can connect. Returns the descriptor, or -1 with errno set. */
int unix_listener_open(int dir, const char *name, int type);
