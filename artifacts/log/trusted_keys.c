#include "artifacts/log/trusted_keys.h"

#include <stdio.h>

#include "artifacts/crypto/digest.h"
#include "base/os/dir.h"
#include "base/text.h"

#define SUFFIX ".pem"

static const char *const folders[] = {
    [TRUSTED_KEYS_TRUSTED] = "trusted",
    [TRUSTED_KEYS_DISTRUSTED] = "distrusted",
};

static int failure(const struct store *store, enum trusted_keys_folder which, struct error *err)
{
    return error_errno(err, errno, "cannot use %s/%s", store_path(store), folders[which]);
}

int trusted_keys_load(const struct store *store, enum trusted_keys_folder which,
                      struct buffer *keys, struct error *err)
{
    OWNED_FD dir = dir_open(store_dir(store), folders[which]);
    if (dir < 0)
        return errno == ENOENT ? 0 : failure(store, which, err);
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(dir, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++)
        if (text_has_extension(list.names[i], (const char *[]){SUFFIX}, 1) &&
            public_keys_load(dir, list.names[i], keys, err) < 0 && err->code != ENOENT)
            return error_wrap(err, "%s/%s", store_path(store), folders[which]);
    return 0;
}

int trusted_keys_move(const struct store *store, enum trusted_keys_folder to,
                      const struct public_key *key, struct error *err)
{
    char name[16 + sizeof SUFFIX];
    struct digest digest = digest_of(key, sizeof *key);
    snprintf(name, sizeof name, "%.16s" SUFFIX, digest_hex(&digest).text);
    OWNED_BUFFER pem = {0};
    public_key_pem(key, &pem);

    OWNED_FD dir = dir_ensure(store_dir(store), folders[to], 0700);
    if (dir < 0 || fsync(store_dir(store)) < 0)
        return failure(store, to, err);
    if (io_save_file(dir, name, &pem, err) < 0)
        return -1;
    enum trusted_keys_folder from =
        to == TRUSTED_KEYS_TRUSTED ? TRUSTED_KEYS_DISTRUSTED : TRUSTED_KEYS_TRUSTED;
    OWNED_FD other = dir_open(store_dir(store), folders[from]);
    if ((other < 0 || unlinkat(other, name, 0) < 0 || fsync(other) < 0) && errno != ENOENT)
        return failure(store, from, err);
    return 0;
}
