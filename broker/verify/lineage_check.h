/* The checks that a lineage gets wherever it is kept: its signatures, links and content. */
#pragma once

#include "broker/verify/verify.h"

/* Starts from `result->entry`, which has been read. */
int lineage_check_entries(const struct source *source, const struct verify_request *request,
                          struct verification *result, struct error *err);
/* The request's paths and requirements. They come last, since they mean nothing amid damage. */
int lineage_check_claims(struct store *content, const struct verify_request *request,
                         const struct verification *result, struct error *err);
