#include "broker/run/run_environment.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/tree/tree_layer.h"
#include "broker/grants/environment.h"
#include "broker/run/image_folders.h"
#include "net/egress/placeholder.h"

#define SECRET_NAMES "OUTSEAL_SECRET_NAMES"

/* Returns 1 if pip has installed a package for the user in this outbox, or 0. */
static int has_python_packages(struct store *store, const struct digest *outbox, struct error *err)
{
    OWNED_TREE versions = {0};
    if (tree_layer_load_folder(store, outbox, ".local/lib", &versions, err) < 0)
        return -1;
    for (size_t i = 0; i < versions.count; i++) {
        const struct tree_entry *version = &versions.entries[i];
        OWNED_TREE packages = {0};
        if (version->type == NODE_FOLDER &&
            tree_layer_load_folder(store, &version->digest, "site-packages", &packages, err) < 0)
            return -1;
        if (packages.count > 0)
            return 1;
    }
    return 0;
}

static int add_standard(const struct broker *broker, const struct entry *entry,
                        const struct admission *admission, struct buffer *defaults,
                        struct error *err)
{
    /* A state that cannot be read is reported when the outbox is made from it. */
    bool in_outbox =
        !admission->home ||
        (entry && has_python_packages(broker->store, &entry->parent_state, &(struct error){0}) > 0);
    bool as_root = admission->grants.writable_root;
    unsigned traits = (admission->home ? TRAIT_HOME : TRAIT_NO_HOME) |
                      (as_root ? TRAIT_WRITABLE_ROOT : TRAIT_READ_ONLY_ROOT) |
                      (in_outbox ? TRAIT_PACKAGES_IN_OUTBOX : 0);

    /* An image often sets a secret's variable to a placeholder, which must not count as a clash. */
    OWNED_BUFFER of_image = {0};
    const struct image *image = &admission->choice.image;
    for (const char *item = NULL; (item = buffer_next_item(&image->environment, item));)
        if (!environment_sets(&admission->grants.secret_variables, item))
            buffer_append_item(&of_image, item);
    environment_add_standard(defaults, &of_image, traits);
    /* Where the image's home does not show through the run's, sitecustomize.py still finds the
     * Python packages in it. */
    if (image->name[0] && (!admission->home || !image->has_tree)) {
        buffer_printf(defaults, "OUTSEAL_IMAGE_HOME=");
        buffer_append_item(defaults, environment_find(&of_image, "HOME") ?: "/root");
    }
    return buffer_check(&of_image, err);
}

/* With these names, the cell runner can leave out just the variables that hold a secret. A
 * placeholder is no secret, so a client that holds one is kept. */
static int add_secret_names(const struct buffer *secrets, struct buffer *to, struct error *err)
{
    if (environment_sets(to, SECRET_NAMES "="))
        return error_set(err, ERROR_INVALID,
                         "a cell's variable " SECRET_NAMES " is set by Outseal; use another name");
    size_t start = to->size;
    for (const char *secret = NULL; (secret = buffer_next_item(secrets, secret));) {
        char name[sizeof(struct host_secret){0}.name];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(secret, "="), secret);
        if (!placeholder_begins(strchr(secret, '=') + 1, name))
            buffer_printf(to, "%s%s", to->size == start ? SECRET_NAMES "=" : " ", name);
    }
    if (to->size > start)
        buffer_append_item(to, "");
    return buffer_check(to, err);
}

int run_environment_add_secrets(const struct grants *grants, const struct buffer *plain,
                                bool is_cell, struct buffer *to, struct error *err)
{
    const struct buffer *secrets = &grants->secret_variables;
    for (const char *secret = NULL; (secret = buffer_next_item(secrets, secret));)
        if (environment_sets(plain, secret))
            return error_set(
                err, ERROR_INVALID,
                "--secret: the run has a plain variable %.*s already; use another name",
                (int)strcspn(secret, "="), secret);
    buffer_append(to, plain->data, plain->size);
    buffer_append(to, secrets->data, secrets->size);
    return is_cell ? add_secret_names(secrets, to, err) : buffer_check(to, err);
}

/* The receipt may come from another store, and name folders for a run that has no image. */
static int repeat_folders(const struct entry *original, struct admission *admission,
                          struct error *err)
{
    if (!admission->home || !admission->choice.image.name[0])
        return 0;
    return image_folders_read(original->request, &admission->overlaid, err);
}

int run_environment_build(const struct broker *broker, const struct run_request *request,
                          const struct entry *entry, struct admission *admission, struct error *err)
{
    buffer_free(&admission->environment);
    buffer_free(&admission->with_secrets);
    OWNED_BUFFER defaults = {0};
    if (request->terminal)
        buffer_append_item(&defaults, "TERM=xterm");
    if (request->session)
        return environment_build(&defaults, request->variables, false, &admission->environment,
                                 err);
    if (entry &&
        (request->repeats ? repeat_folders(request->repeats, admission, err)
                          : image_folders_choose(broker->store, entry, admission, err)) < 0)
        return -1;
    egress_rules_variables(&admission->grants.egress_rules, &defaults);
    if (!request->repeats && add_standard(broker, entry, admission, &defaults, err) < 0)
        return -1;
    OWNED_BUFFER given = {0};
    if (request->operator_variables)
        buffer_append(&given, request->operator_variables->data, request->operator_variables->size);
    buffer_append(&given, request->variables->data, request->variables->size);
    if (buffer_check(&given, err) < 0 ||
        environment_build(&defaults, &given, request->repeats, &admission->environment, err) < 0)
        return -1;
    return run_environment_add_secrets(&admission->grants, &admission->environment,
                                       request->is_cell, &admission->with_secrets, err);
}
