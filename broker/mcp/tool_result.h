/* Makes the result of a tool's call from its answer, note, pictures and links, within one budget
 * for the encoded size. Each tool bounds its own text, and pictures get the room that is left. */
#pragma once

#include "broker/mcp/tools.h"

/* Offers a stored object to the model as an image, under a name that a note can use. Returns 0 if
 * the object is no picture. Otherwise it returns 1, and the result either has the image or says why
 * not. */
int tool_result_add_picture(struct tool_use *use, const char *name, const struct object *object,
                            struct error *err);
/* Returns whether a further picture could still be shown. */
bool tool_result_takes_pictures(const struct tool_use *use);

/* Both return NULL if memory ran out. */
json_t *tool_result_make(struct tool_use *use);
json_t *tool_result_make_failure(const struct error *failure, const struct buffer *news);
