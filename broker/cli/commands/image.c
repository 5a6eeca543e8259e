/* Implements the commands `image pull`, `import`, `commit`, `ls`, `refresh` and `rm`. */
#include <string.h>

#include "artifacts/image/catalog.h"
#include "artifacts/receipt/json_values.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/core/exit_status.h"
#include "broker/images/images.h"
#include "broker/view/describe.h"

static const struct flag fetch_flags[] = {
    {"max-size", "SIZE", .help = "What it may unpack to (32G, and 100 times its own size)"},
    {"quiet", NULL, "Print no progress or summary", .letter = 'q'},
    FLAG_JSON,
    {0},
};

/* Without a terminal to draw on, as under a systemd timer, each download is reported on its own
 * line. */
static void print_phase(void *context, const char *doing)
{
    if (doing && strncmp(doing, "downloading", strlen("downloading")) == 0)
        output_line(stderr, "outseal: %s", doing);
}

static int read_flags(struct broker *broker, const struct arguments *arguments,
                      struct image_request *request, struct error *err)
{
    if (arguments_has(arguments, "quiet"))
        broker->progress.phase = NULL;
    else if (!broker->progress.phase && !arguments_has(arguments, "json"))
        broker->progress.phase = print_phase;
    *request = (struct image_request){.name = arguments_operand(arguments, 0)};
    if (arguments_number(arguments, "max-size", units_parse_size, &request->max_size, err) < 0)
        return -1;
    if (arguments_has(arguments, "max-size") && request->max_size == 0)
        return error_set(err, ERROR_INVALID, "--max-size is 0; write it like 50G");
    return 0;
}

static json_t *describe_fetched(const struct image *image, bool changed)
{
    json_t *out = describe_stored_image(image);
    value_set(&out, "changed", json_boolean(changed));
    return out;
}

static void print_fetched(const struct arguments *arguments, const struct image *image,
                          bool changed)
{
    if (!arguments_has(arguments, "quiet"))
        output_line(stdout, "%s: %s, %s, %s", image->name, changed ? "stored" : "unchanged",
                    digest_name(&image->digest).text, units_size(image->size).text);
}

static int print_stored(const struct arguments *arguments, const struct image *image, bool changed,
                        struct error *err)
{
    if (arguments_has(arguments, "json"))
        return output_json(describe_fetched(image, changed), err);
    print_fetched(arguments, image, changed);
    return 0;
}

static int fetch(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_IMAGE image = {0};
    struct image_request request;
    const char *source = arguments_operand(arguments, 1);
    if (read_flags(broker, arguments, &request, err) < 0)
        return -1;
    int changed = source ? images_import(broker, &request, source, &image, err)
                         : images_pull(broker, &request, &image, err);
    return changed < 0 ? -1 : print_stored(arguments, &image, changed, err);
}

const struct command command_image_pull = {
    .name = "image pull",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Get an image from a registry",
    .details = "NAME is as Docker takes it, and the login is the one that 'docker login' left. No "
               "daemon is\n"
               "needed. Every layer is checked against its digest.\n\n"
               "  outseal image pull python:3.12-slim\n"
               "  outseal run --image python:3.12-slim -- python3 -V\n",
    .flags = fetch_flags,
    .execute = fetch,
    .new_store = NEW_STORE_TOLD_AT_END,
};

const struct command command_image_import = {
    .name = "image import",
    .operands = "NAME SOURCE",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Get an image from a file",
    .details = "SOURCE is what 'docker save' wrote, an OCI layout as a folder or a tar, or the tar "
               "of a root\n"
               "folder. A tar may be compressed, and - is stdin.\n\n"
               "  docker save tool:1 | outseal image import tool:1 -\n",
    .flags = fetch_flags,
    .execute = fetch,
    .new_store = NEW_STORE_TOLD_AT_END,
};

static int commit(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_IMAGE image = {0};
    int changed = images_commit(broker, arguments_operand(arguments, 0),
                                arguments_operand(arguments, 1), &image, err);
    return changed < 0 ? -1 : print_stored(arguments, &image, changed, err);
}

const struct command command_image_commit = {
    .name = "image commit",
    .operands = "REF NAME",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Save what --writable-root changed, as a new image",
    .details =
        "The image has REF's image with REF's changes to it, and neither the outbox nor\n"
        "/home/sandbox. If the image has a home of its own, such as /home/app, the changes there\n"
        "are saved but for dot files. Every run on the new image has REF in its lineage.\n\n"
        "  outseal run -c setup --image debian:12 --writable-root -- sh -c 'echo hi > /etc/motd'\n"
        "  outseal image commit setup mine:1\n",
    .flags = quiet_or_json,
    .execute = commit,
};

/* Returns 1, or 0 if the image has gone or cannot be read. A failure is printed and recorded in
 * `code`, so that one bad image does not stop the others. */
static int read_listed(const struct broker *broker, const char *name, struct image *image,
                       int *code)
{
    struct error err;
    int found = catalog_get(broker->store, name, image, &err);
    if (found >= 0)
        return found;
    output_line(stderr, "outseal: %s", err.message);
    *code = err.kind == ERROR_DAMAGED ? EXIT_CHECK_FAILED : EXIT_ERROR;
    return 0;
}

static void print_row(const struct image *image, int width)
{
    output_line(stdout, "%-*s  %.19s  %10s  %11s old  %s %s ago", width, image->name,
                digest_name(&image->digest).text, units_size(image->size).text,
                units_age(image_age_ms(image)).text,
                image->pulled                       ? "pulled"
                : entry_link_is_set(&image->source) ? "committed"
                                                    : "imported",
                units_age(clock_ms_since(&image->fetched)).text);
}

static int list(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER names = {0};
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    if (catalog_list(broker->store, &names, err) < 0)
        return -1;
    int width = 0;
    int code = 0;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));)
        width = (int)strlen(name) > width ? (int)strlen(name) : width;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));) {
        OWNED_IMAGE image = {0};
        if (!read_listed(broker, name, &image, &code))
            continue;
        if (!listing.json)
            print_row(&image, width);
        else if (output_list_add(&listing, describe_stored_image(&image), err) < 0)
            return -1;
    }
    output_list_end(&listing);
    return code;
}

const struct command command_image_ls = {
    .name = "image ls",
    .operands = "",
    .summary = "List the store's images, with their age",
    .details = "Age counts from when an image was built, or stored if it does not say.\n",
    .flags = json_only,
    .execute = list,
};

static int list_to_refresh(const struct broker *broker, const struct arguments *arguments,
                           struct buffer *names, struct error *err)
{
    for (const char *text = NULL; (text = buffer_next_item(&arguments->operands, text));) {
        OWNED_IMAGE image = {0};
        if (images_find(broker, NULL, text, &image, err) < 0)
            return -1;
        if (!images_can_refresh(&image))
            return error_set(err, ERROR_INVALID, "%s was not pulled by a tag; %s", image.name,
                             image.pulled ? "a digest never moves" : "import it again");
        buffer_append_item(names, image.name);
    }
    return arguments->operands.size > 0 ? buffer_check(names, err)
                                        : catalog_list(broker->store, names, err);
}

static int refresh(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER names = {0};
    struct image_request request;
    struct output_list listing = {.json = arguments_has(arguments, "json")};
    if (read_flags(broker, arguments, &request, err) < 0 ||
        list_to_refresh(broker, arguments, &names, err) < 0)
        return -1;
    int code = 0;
    for (request.name = NULL; (request.name = buffer_next_item(&names, request.name));) {
        OWNED_IMAGE before = {0};
        OWNED_IMAGE image = {0};
        if (!read_listed(broker, request.name, &before, &code) || !images_can_refresh(&before))
            continue;
        int changed = images_pull(broker, &request, &image, err);
        if (changed < 0) {
            output_line(stderr, "outseal: %s", err->message);
            code = err->kind == ERROR_DAMAGED ? EXIT_CHECK_FAILED : EXIT_ERROR;
        } else if (!listing.json) {
            print_fetched(arguments, &image, changed);
        } else if (output_list_add(&listing, describe_fetched(&image, changed), err) < 0) {
            return -1;
        }
    }
    output_list_end(&listing);
    return code;
}

const struct command command_image_refresh = {
    .name = "image refresh",
    .operands = "[NAME...]",
    .max_operands = ANY_NUMBER,
    .summary = "Pull every tag again, or those named",
    .details =
        "An image is downloaded only if it has changed. One that cannot be pulled stays as it was, "
        "and\n"
        "the others go on; the exit code is then not 0.\n",
    .flags = fetch_flags,
    .execute = refresh,
    .operand_kind = "image",
};

static int remove_image(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    for (const char *text = NULL; (text = buffer_next_item(&arguments->operands, text));) {
        OWNED_BUFFER names = {0};
        if (images_remove(broker, text, &names, err) < 0)
            return -1;
        for (const char *name = NULL; (name = buffer_next_item(&names, name));)
            output_line(stdout, "%s: removed", name);
    }
    return 0;
}

const struct command command_image_rm = {
    .name = "image rm",
    .operands = "NAME...",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .summary = "Forget an image's name, and delete its unpacked copy",
    .details = "Its content stays in the store, so that its runs can be replayed.\n",
    .execute = remove_image,
    .operand_kind = "image",
};
