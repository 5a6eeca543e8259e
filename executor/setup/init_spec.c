#include "executor/setup/init_spec.h"

static uint32_t count_items(const struct buffer *list)
{
    uint32_t count = 0;
    for (const char *item = NULL; (item = buffer_next_item(list, item));)
        count++;
    return count;
}

int spec_hold(const struct job *job, struct init_spec spec)
{
    spec.timeout_ms = job->limits.of[LIMIT_TIMEOUT];
    spec.argument_count = count_items(job->argv);
    spec.variable_count = count_items(job->environment);
    spec.relay_port = job->egress_port;
    OWNED_BUFFER bytes = {0};
    buffer_append(&bytes, &spec, sizeof spec);
    buffer_append(&bytes, job->argv->data, job->argv->size);
    buffer_append(&bytes, job->environment->data, job->environment->size);
    errno = ENOMEM;
    return bytes.failed ? -1 : io_memory_file(bytes.data, bytes.size);
}
