#include "broker/report/change_table.h"

#include <stdio.h>

#include "artifacts/tree/diff.h"
#include "broker/report/html.h"
#include "broker/view/describe.h"
#include "broker/view/media_type.h"

enum {
    MAX_ROWS = 100,
    MAX_IMAGES = 8,
};

struct change_table {
    struct store *store;
    struct page_budget *budget;
    struct buffer rows;
    struct buffer figures;
    uint64_t changes;
    uint64_t shown;
    unsigned images;
    unsigned images_left_out;
};

static void table_free(struct change_table *table)
{
    buffer_free(&table->rows);
    buffer_free(&table->figures);
}

void change_table_add_digest(struct buffer *page, const struct digest *digest)
{
    char start[13];
    snprintf(start, sizeof start, "%.12s", digest_hex(digest).text);
    html_add(page, "<td class=\"digest\" title=\"%s\">%s", digest_name(digest).text, start);
}

/* A picture that is absent or damaged is skipped, since the entry's verdict already reports
 * that. */
static int add_figure(struct change_table *table, const struct change *change, struct error *err)
{
    OWNED_BUFFER image = {0};
    uint64_t size = change->entry->size;
    if (table->images == MAX_IMAGES || !page_budget_fits_image(table->budget, size)) {
        table->images_left_out++;
        return 0;
    }
    if (object_load(table->store, &change->entry->digest, size, &image, err) < 0)
        return err->kind == ERROR_DAMAGED ? 0 : -1;
    const char *type = media_image_type(&image);
    if (!type)
        return 0;
    table->images++;
    page_budget_add_image(table->budget, change->path, type, &image, &table->figures);
    return 0;
}

static void add_row(struct buffer *rows, const struct change *change)
{
    const struct tree_entry *entry = change->entry;
    const char *kind = diff_kind_name(change->kind);
    html_add(rows, "<tr><td class=\"change %s\">%s<td class=\"path\">%s%s", kind, kind,
             change->path, entry->type == NODE_FOLDER ? "/" : "");
    if (entry->type == NODE_LINK)
        html_add(rows, " <span class=\"note\">links to</span> %s", entry->target);
    if (!diff_writes_file(change)) {
        html_add(rows, "<td><td>");
        return;
    }
    html_add(rows, "<td class=\"size\">%s", units_size(entry->size).text);
    change_table_add_digest(rows, &entry->digest);
}

static int add_change(void *context, const struct change *change, struct error *err)
{
    struct change_table *table = context;
    table->changes++;
    if (table->shown < MAX_ROWS && table->rows.size < table->budget->text) {
        add_row(&table->rows, change);
        table->shown++;
    }
    bool picture = diff_writes_file(change) && media_is_named_as_image(change->entry->name);
    return picture ? add_figure(table, change, err) : 0;
}

int change_table_add(const struct broker *broker, const struct entry *entry,
                     struct page_budget *budget, struct buffer *page, struct error *err)
{
    OWNED(table_free) struct change_table table = {.store = broker->store, .budget = budget};
    if (entry->kind == ENTRY_DROP)
        return 0;
    if (!digest_equal(describe_base(broker, entry), &entry->parent_state)) {
        html_add(page, "<h3>Files</h3><p class=\"note\">Its parent is out of scope.</p>");
        return 0;
    }
    if (diff_states(broker->store, &entry->parent_state, &entry->state, add_change, &table, err) <
            0 ||
        buffer_check(&table.rows, err) < 0 || buffer_check(&table.figures, err) < 0)
        return -1;
    budget->text -= table.rows.size < budget->text ? table.rows.size : budget->text;

    html_add(page, "<h3>Files</h3><table>");
    buffer_append(page, table.rows.data, table.rows.size);
    html_add(page, "</table>");
    if (table.changes == 0)
        html_add(page, "<p class=\"note\">None changed%s.</p>",
                 entry->kind == ENTRY_RESET ? " since the entry that it went back to" : "");
    if (table.shown < table.changes)
        html_add(page, "<p class=\"note\">%s more are not listed here.</p>",
                 units_count(table.changes - table.shown).text);
    if (entry->skipped_count > 0)
        html_add(
            page,
            "<p class=\"note\">%s could not be kept. <code>outseal show %s</code> says why.</p>",
            units_count(entry->skipped_count).text, entry->self.id);
    buffer_append(page, table.figures.data, table.figures.size);
    if (table.images_left_out > 0)
        html_add(page, "<p class=\"note\">Images too large or too many to show here: %d.</p>",
                 (int)table.images_left_out);
    return 0;
}
