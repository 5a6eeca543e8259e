#include "broker/cli/progress_bar.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_AFTER_MS = 400,
    THEN_EVERY_MS = 100,
};

/* There is one terminal, so there is one meter. */
static struct {
    const char *doing;
    uint64_t bytes;
    uint64_t due;
    bool shown;
} meter;

static void draw(void)
{
    fprintf(stderr, "\routseal: %s%s%s\033[K", meter.doing, meter.bytes ? ", " : "",
            meter.bytes ? units_size(meter.bytes).text : "");
    meter.shown = true;
    meter.due = clock_ms() + THEN_EVERY_MS;
}

void progress_bar_hide(void)
{
    if (meter.shown)
        fputs("\r\033[K", stderr);
    meter.shown = false;
    meter.doing = NULL;
}

static void on_phase(void *context, const char *doing)
{
    bool was_shown = meter.shown;
    progress_bar_hide();
    meter.doing = doing;
    meter.bytes = 0;
    meter.due = clock_ms() + FIRST_AFTER_MS;
    /* A wait has no ticks to be drawn by. */
    if (doing && (was_shown || strncmp(doing, "waiting", strlen("waiting")) == 0))
        draw();
}

static void on_tick(void *context, size_t bytes)
{
    meter.bytes += bytes;
    if (meter.doing && clock_ms() >= meter.due)
        draw();
}

struct broker_progress progress_bar_progress(void)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return (struct broker_progress){0};
    return (struct broker_progress){on_phase, on_tick, NULL};
}
