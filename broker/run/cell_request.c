#include "broker/run/cell_request.h"

#include <string.h>

#include "artifacts/receipt/entry.h"
#include "base/embed.h"

EMBED_FILE(cell_runner, CELL_RUNNER_PATH);

void cell_request_free(struct cell_request *expanded)
{
    buffer_free(&expanded->argv);
    buffer_free(&expanded->runner_name);
    buffer_free(&expanded->code_name);
    buffer_free(&expanded->inputs.files); /* The files' own bytes are borrowed. */
}

static int check_form(const struct run_request *request, const struct uploaded *sent,
                      struct error *err)
{
    bool has_command = request->argv->size > 0 || request->prefer_bash;
    BUFFER_EACH (const struct uploaded_file, file, &sent->files)
        has_command |= file->is_code;
    if (has_command)
        return error_set(err, ERROR_INVALID,
                         "a cell takes the place of a command and its code; give only one of them");
    if (request->terminal)
        return error_set(err, ERROR_INVALID, "a cell cannot have a terminal; leave out --tty");
    return 0;
}

static void add_input(struct cell_request *expanded, struct uploaded_file file, const char *bytes,
                      size_t size)
{
    file.bytes = (struct buffer){.data = (char *)bytes, .size = size};
    buffer_append(&expanded->inputs.files, &file, sizeof file);
    buffer_printf(&expanded->argv, "/inbox/");
    buffer_append_item(&expanded->argv, buffer_text(&file.path));
}

int cell_request_expand(const struct run_request *request, struct cell_request *expanded,
                        struct error *err)
{
    const struct uploaded *sent = request->sent_inputs ?: &(struct uploaded){0};
    expanded->request = *request;
    if (!request->cell)
        return 0;
    if (check_form(request, sent, err) < 0)
        return -1;

    /* The commands of a session share one inbox, so each cell there needs names of its own. */
    struct entry_link random;
    entry_new_id(&random);
    char *suffix = random.id + strlen(ENTRY_ID_PREFIX) - 1;
    suffix[0] = '-';
    suffix[request->session ? 9 : 0] = '\0';
    buffer_printf(&expanded->runner_name, ".cell-runner%s", suffix);
    buffer_printf(&expanded->code_name, ".cell%s.py", suffix);

    buffer_append(&expanded->inputs.files, sent->files.data, sent->files.size);
    buffer_append_item(&expanded->argv, "python3");
    add_input(expanded, (struct uploaded_file){.path = expanded->runner_name, .is_runner = true},
              cell_runner, (size_t)(cell_runner_end - cell_runner));
    add_input(expanded, (struct uploaded_file){.path = expanded->code_name, .is_code = true},
              request->cell, strlen(request->cell));
    if (request->session)
        buffer_append_item(&expanded->argv, "--in-session");
    if (request->cwd)
        buffer_append_item(&expanded->argv, "--stay");
    expanded->request.argv = &expanded->argv;
    expanded->request.sent_inputs = &expanded->inputs;
    expanded->request.is_cell = true;
    expanded->argv.failed |=
        expanded->runner_name.failed || expanded->code_name.failed || expanded->inputs.files.failed;
    return buffer_check(&expanded->argv, err);
}
