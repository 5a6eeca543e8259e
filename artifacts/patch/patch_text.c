/* libgit2 compares the contents. The header lines are written here, because libgit2 knows nothing
 * of a buffer's mode, and so cannot describe a link or a change of mode. */
#include "artifacts/patch/patch_text.h"

#include <string.h>

#include "artifacts/git/libgit2.h"
#include "artifacts/patch/text_merge.h"

/* One version of a path. If `entry` is NULL, the path is absent. */
struct version {
    const struct tree_entry *entry;
    struct buffer content;
    char id[GIT_OID_HEXSZ + 1];
};

#define OWNED_VERSION OWNED(version_free) struct version

static void version_free(struct version *version)
{
    buffer_free(&version->content);
}

static int load(struct store *store, struct version *version, struct error *err)
{
    const struct tree_entry *entry = version->entry;
    git_oid id = {0};
    if (entry && entry->type == NODE_LINK)
        buffer_printf(&version->content, "%s", entry->target);
    else if (entry &&
             object_load(store, &entry->digest, PATCH_MAX_FILE_BYTES, &version->content, err) < 0)
        return -1;
    if (entry && libgit2.odb_hash(&id, buffer_text(&version->content), version->content.size,
                                  GIT_OBJECT_BLOB) < 0)
        return libgit2_failed(err);
    libgit2.oid_tostr(version->id, sizeof version->id, &id);
    return buffer_check(&version->content, err);
}

static const char *mode_of(const struct tree_entry *entry)
{
    return entry->type == NODE_LINK ? "120000" : patch_is_executable(entry) ? "100755" : "100644";
}

static bool needs_escape(char byte)
{
    return (uint8_t)byte < ' ' || (uint8_t)byte > '~' || byte == '"' || byte == '\\';
}

/* Quotes the path as git does, so that no name can add a line to the patch. Git cannot read
 * its own header for a folder whose name ends in a space, so such a path is quoted too. */
static void append_path(struct buffer *to, const char *prefix, const char *path)
{
    bool is_quoted = strstr(path, " /");
    for (const char *at = path; *at; at++)
        is_quoted |= needs_escape(*at);
    buffer_printf(to, "%s%s", is_quoted ? "\"" : "", prefix);
    for (const char *at = path; *at; at++)
        buffer_printf(to, needs_escape(*at) ? "\\%03o" : "%c", (uint8_t)*at);
    buffer_printf(to, "%s", is_quoted ? "\"" : "");
}

/* A tab marks the end of a name that has a space. */
static void append_name_line(struct buffer *to, const char *mark, const char *prefix,
                             const char *path, const struct version *version)
{
    buffer_printf(to, "%s ", mark);
    append_path(to, version->entry ? prefix : "", version->entry ? path : "/dev/null");
    buffer_printf(to, "%s\n", version->entry && strchr(path, ' ') ? "\t" : "");
}

static void append_header(struct buffer *to, const char *path, const struct version *old,
                          const struct version *new)
{
    bool keeps_mode =
        old->entry && new->entry &&strcmp(mode_of(old->entry), mode_of(new->entry)) == 0;
    buffer_printf(to, "diff --git ");
    append_path(to, "a/", path);
    buffer_printf(to, " ");
    append_path(to, "b/", path);
    buffer_printf(to, "\n");
    if (!old->entry || !new->entry)
        buffer_printf(to, "%s file mode %s\n", old->entry ? "deleted" : "new",
                      mode_of(old->entry ?: new->entry));
    else if (!keeps_mode)
        buffer_printf(to, "old mode %s\nnew mode %s\n", mode_of(old->entry), mode_of(new->entry));
    if (strcmp(old->id, new->id) != 0)
        buffer_printf(to, "index %s..%s%s%s\n", old->id, new->id, keeps_mode ? " " : "",
                      keeps_mode ? mode_of(new->entry) : "");
}

static int append_body(struct buffer *to, const char *path, const struct version *old,
                       const struct version *new, struct error *err)
{
    bool is_text = text_merge_is_text(&old->content) && text_merge_is_text(&new->content);
    /* Later releases of libgit2 have more fields, after those that are set here. */
    struct {
        git_diff_options options;
        char later_fields[64];
    } padded;
    memset(&padded, 0, sizeof padded);
    padded.options.version = GIT_DIFF_OPTIONS_VERSION;
    padded.options.context_lines = 3;
    padded.options.flags = is_text ? GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC
                                   : GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY;
    git_patch *patch = NULL;
    git_buf text = {0};
    bool failed = libgit2.patch_from_buffers(&patch, old->entry ? buffer_text(&old->content) : NULL,
                                             old->content.size, "f",
                                             new->entry ? buffer_text(&new->content) : NULL,
                                             new->content.size, "f", &padded.options) < 0 ||
                  libgit2.patch_to_buf(&text, patch) < 0;
    const char *body = failed ? NULL : strstr(text.ptr, is_text ? "\n@@ " : "\nGIT binary patch\n");
    int result = failed  ? libgit2_failed(err)
                 : !body ? error_set(err, ERROR_SYSTEM, "libgit2 found no difference")
                         : 0;
    if (body && is_text) {
        append_name_line(to, "---", "a/", path, old);
        append_name_line(to, "+++", "b/", path, new);
    }
    if (body)
        buffer_append(to, body + 1, text.size - (size_t)(body + 1 - text.ptr));
    libgit2.buf_dispose(&text);
    libgit2.patch_free(patch);
    return result;
}

static int append_versions(struct store *store, const struct patch_change *change,
                           struct buffer *to, struct error *err)
{
    OWNED_VERSION old = {.entry = change->before};
    OWNED_VERSION new = {.entry = change->after};
    if (libgit2_load(err) < 0 || load(store, &old, err) < 0 || load(store, &new, err) < 0)
        return -1;
    append_header(to, change->path, &old, &new);
    bool has_body = strcmp(old.id, new.id) != 0 && old.content.size + new.content.size > 0;
    return has_body && append_body(to, change->path, &old, &new, err) < 0 ? -1
                                                                          : buffer_check(to, err);
}

int patch_text_append(struct store *store, const struct patch_change *change, struct buffer *to,
                      struct error *err)
{
    if (!change->before || !change->after || change->before->type == change->after->type)
        return append_versions(store, change, to, err);
    /* Git writes a change between a file and a link as a deletion and an addition. */
    struct patch_change deletion = {.path = change->path, .before = change->before};
    struct patch_change addition = {.path = change->path, .after = change->after};
    return append_versions(store, &deletion, to, err) < 0
               ? -1
               : append_versions(store, &addition, to, err);
}

static bool is_too_large(const struct tree_entry *entry)
{
    return entry && entry->type == NODE_FILE && entry->size > PATCH_MAX_FILE_BYTES;
}

static int check_size(void *context, const struct patch_change *change, struct error *err)
{
    if (!is_too_large(change->before) && !is_too_large(change->after))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "%s is larger than the %s that a patch can have for one file; 'outseal diff' "
                     "lists the changes, and 'outseal apply' has no such limit",
                     change->path, units_size(PATCH_MAX_FILE_BYTES).text);
}

struct patch_writer {
    struct store *store;
    const struct sink *to;
};

static int write_change(void *context, const struct patch_change *change, struct error *err)
{
    const struct patch_writer *writer = context;
    OWNED_BUFFER text = {0};
    if (patch_text_append(writer->store, change, &text, err) < 0)
        return error_wrap(err, "%s", change->path);
    return sink_write(writer->to, text.data, text.size, err);
}

int patch_text_write(const struct patch *patch, const struct sink *to, struct error *err)
{
    OWNED_SKIPPED unused = {0};
    struct patch trial = *patch;
    trial.left_out = &unused;
    if (patch_select(&trial, check_size, NULL, err) < 0)
        return -1;
    return patch_select(patch, write_change, &(struct patch_writer){patch->store, to}, err);
}
