#include "broker/view/describe_cell.h"

#include "artifacts/receipt/cell_result.h"
#include "base/units.h"
#include "broker/channel/missing_content.h"

int describe_cell(const struct broker *broker, const struct entry *entry, json_t **cell,
                  bool *truncated, struct error *err)
{
    const struct digest *result = &entry->cell.digest;
    *truncated = false;
    if (!entry->cell.present) {
        *cell = json_null();
        return 0;
    }
    if (cell_result_load(broker->store, result, cell, truncated, err) == 0)
        return 0;
    if (missing_content_tolerate(broker, entry, result, err) < 0)
        return error_wrap(err, "the cell's result");
    *truncated = true;
    return (*cell = cell_result_empty()) ? 0 : error_memory(err);
}

int describe_cell_find_output(const struct broker *broker, const struct entry *entry,
                              const char *index, struct object *output, struct error *err)
{
    const struct digest *result = &entry->cell.digest;
    OWNED_READER *content = NULL;
    uint64_t number;
    if (units_parse_count(index, &number, err) < 0)
        return error_wrap(err, "the output's index");
    if (!entry->cell.present)
        return error_set(err, ERROR_NOT_FOUND, "%s is not a cell, so it displayed nothing",
                         entry->self.id);
    if (cell_result_find_output(broker->store, result, number, output, err) < 0 ||
        object_open(broker->store, &output->digest, &content, err) < 0)
        return missing_content_explain(broker, entry, result, err);
    return 0;
}
