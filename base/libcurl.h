/* Loads libcurl when it is first needed, because loading it takes as long as starting a container.
 * After libcurl_load, `libcurl.NAME` is the function curl_NAME. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_EACH_FUNCTION(DO) \
    DO(global_init) DO(version_info) DO(free) DO(slist_append) DO(slist_free_all) \
    DO(easy_init) DO(easy_cleanup) DO(easy_reset) DO(easy_setopt) DO(easy_perform) \
    DO(easy_getinfo) DO(easy_strerror) DO(easy_send) DO(easy_recv) DO(easy_unescape) \
    DO(multi_init) DO(multi_cleanup) DO(multi_setopt) DO(multi_add_handle) \
    DO(multi_remove_handle) DO(multi_perform) DO(multi_poll) DO(multi_info_read)
/* clang-format on */

#define LIBCURL_DECLARE(name) __typeof__(curl_##name) *name;
extern struct libcurl {
    LIBCURL_EACH_FUNCTION(LIBCURL_DECLARE)
} libcurl;

/* Any thread may call this, and a later call only checks that the library is loaded. */
int libcurl_load(struct error *err);
