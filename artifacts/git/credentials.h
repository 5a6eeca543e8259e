/* Removes passwords and tokens from the text of git's configuration files and logs, so that they
 * are not copied into the store along with a repository. Each function returns 1 if it changed
 * `text`, and 0 if it found no credential and left every byte as it was. */
#pragma once

#include "base/buffer.h"

/* Cleans text such as a reflog. Each URL loses its login, and any query that names a token or a
 * key. An ssh URL keeps its user name, which is no secret. */
int credentials_strip_urls(struct buffer *text, struct error *err);
/* Cleans a configuration file. Its URLs are treated as above, and the settings that hold or fetch a
 * credential are dropped. A file that changes is rewritten without its comments. */
int credentials_strip_config(struct buffer *text, struct error *err);
