/* Decides whether a request only reads, as every request to a host of --read-host must. A request
 * reads if it is a plain GET or HEAD. The one other request that reads is a git fetch, which is a
 * POST whose body names the objects that are wanted. */
#pragma once

#include "base/buffer.h"
#include "net/egress/http_request.h"
#include "net/egress/url.h"

enum {
    GIT_FETCH_MAX_BYTES = 8 * 1024 * 1024, /* before and after decompression */
};

enum read_only_verdict {
    READ_ONLY_DENIED = -1,
    READ_ONLY_ALLOWED,
    READ_ONLY_GIT_FETCH, /* The request is allowed if read_only_check_git_fetch accepts its body. */
};

/* Judges a request by its head. For a denial, `err` gets the reason. */
enum read_only_verdict read_only_check_head(const struct http_request *request,
                                            const struct url *url, struct error *err);
/* Checks that a body is one request of git's fetch protocol. If the request says that the body
 * is compressed, the body is first replaced by what it decompresses to. Send that form, because the
 * compressed one has room for other bytes. */
int read_only_check_git_fetch(const struct http_request *request, struct buffer *body,
                              struct error *err);
