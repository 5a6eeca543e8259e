/* Verifies the signed record of a step and of all the steps that it came from, and writes the
 * result as a single web page, for someone who must decide whether to rely on that step's files.
 * The page has no script and loads nothing, and tells the browser to allow neither. */
#pragma once

#include "broker/core/broker.h"

/* clang-format off */
#define REPORT_START \
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n" \
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; " \
    "img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
/* clang-format on */

/* Verifies REF, and writes the page whether or not the verification passed. Returns 1 if it did not
 * pass, with the reason in `err`. `checkpoint` may be NULL. */
int report_write(const struct broker *broker, const char *ref, const char *checkpoint,
                 const struct sink *to, struct error *err);
