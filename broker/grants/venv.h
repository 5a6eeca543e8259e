/* Turns a Python virtual environment of the host into the mounts and the PATH with which a run can
 * use it. The Python client's venv=True asks for the same mounts and PATH, so both are ordinary
 * grants, which the policy judges and the receipt lists. */
#pragma once

#include "base/buffer.h"

/* `folder` is the environment, which has bin/python3. This adds the environment and its interpreter
 * to the list `mounts`. To the list `variables` it adds a PATH that begins with the environment's
 * programs, and goes on with the PATH of that list or else the usual one. */
int venv_add(const char *folder, bool has_home, struct buffer *mounts, struct buffer *variables,
             struct error *err);
