#include "broker/report/page_budget.h"

#include "base/base64.h"
#include "broker/report/html.h"

void page_budget_add_block(struct page_budget *budget, const char *id, const char *class,
                           const struct buffer *text, struct buffer *page)
{
    if (text->size > budget->text) {
        html_add(page,
                 "<p class=\"note\">Left out to keep this page small. "
                 "<code>outseal show %s</code> has it.</p>",
                 id);
        return;
    }
    budget->text -= text->size;
    html_add_block(page, class, text);
}

bool page_budget_fits_image(const struct page_budget *budget, uint64_t size)
{
    return size <= PAGE_MAX_IMAGE_BYTES && size <= budget->images;
}

void page_budget_add_image(struct page_budget *budget, const char *name, const char *type,
                           const struct buffer *image, struct buffer *page)
{
    budget->images -= image->size;
    html_add(page, "<figure><img alt=\"%s\" loading=\"lazy\" src=\"data:%s;base64,", name, type);
    base64_append(page, image->data, image->size);
    html_add(page, "\"><figcaption class=\"path\">%s</figcaption></figure>", name);
}
