#include "artifacts/patch/text_merge.h"

#include <string.h>

#include "artifacts/git/libgit2.h"

enum {
    BYTES_SEARCHED_FOR_NUL = 8000, /* as in git */
};

bool text_merge_is_text(const struct buffer *content)
{
    size_t start = content->size < BYTES_SEARCHED_FOR_NUL ? content->size : BYTES_SEARCHED_FOR_NUL;
    if (content->size > TEXT_MAX_BYTES || memchr(buffer_text(content), '\0', start))
        return false;
    size_t lines = 0;
    for (size_t i = 0; i < content->size; i++)
        lines += content->data[i] == '\n';
    return lines <= TEXT_MAX_LINES;
}

static git_merge_file_input input_of(const struct buffer *content)
{
    return (git_merge_file_input){.version = GIT_MERGE_FILE_INPUT_VERSION,
                                  .ptr = buffer_text(content),
                                  .size = content->size};
}

int text_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
               struct buffer *merged, struct error *err)
{
    if (!text_merge_is_text(base) || !text_merge_is_text(ours) || !text_merge_is_text(theirs))
        return 0;
    git_merge_file_input inputs[] = {input_of(base), input_of(ours), input_of(theirs)};
    git_merge_file_result result = {0};
    if (libgit2_load(err) < 0)
        return -1;
    if (libgit2.merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0)
        return libgit2_failed(err);
    bool is_clean = result.automergeable;
    if (is_clean)
        buffer_append(merged, result.ptr, result.len);
    libgit2.merge_file_result_free(&result);
    return buffer_check(merged, err) < 0 ? -1 : is_clean;
}
