#include "base/libcurl.h"

#include "base/shared_library.h"

struct libcurl libcurl;

static bool init(void)
{
    return libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

#define SYMBOL(name) "curl_" #name "\0"
static struct shared_library library = {.files = "libcurl.so.4\0",
                                        .functions = LIBCURL_EACH_FUNCTION(SYMBOL),
                                        .table = &libcurl,
                                        .init = init};

int libcurl_load(struct error *err)
{
    if (shared_library_load(&library, err) < 0)
        return error_set(err, ERROR_REFUSED, "cannot load libcurl.so.4; install libcurl");
    return 0;
}
