/* Listening on a socket that has a name in a folder, however long the folder's own path is. */
#pragma once

#include <sys/socket.h>

/* Anyone who can reach the name can connect. Returns the descriptor, or -1 with errno set. */
int unix_listener_open(int dir, const char *name, int type);
