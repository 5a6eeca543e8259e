/* Checks a lineage, which is an entry (the signed record of one step) together with all the entries
 * that it came from. It checks their signatures, the links between them and their content, and then
 * any files and requirements that the user asked about. The same checks apply in a store and in a
 * bundle, which is a file of exported entries. */
#pragma once

#include "broker/verify/verify.h"

/* Checks the lineage of `result->entry`, which the caller must already have read. */
int lineage_check_entries(const struct lineage_source *source, const struct verify_request *request,
                          struct verification *result, struct error *err);
/* Checks the request's paths and requirements. Call this last, because they mean nothing in a
 * damaged lineage. */
int lineage_check_claims(struct store *content, const struct verify_request *request,
                         const struct verification *result, struct error *err);
