#include "broker/cli/progress_bar.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_AFTER_MS = 400,
    THEN_EVERY_MS = 100,
};

/* There is only one terminal, so this state is global. */
static struct {
    const char *doing;
    uint64_t bytes;
    uint64_t due;
    bool shown;
} bar;

static void draw(void)
{
    fprintf(stderr, "\routseal: %s%s%s\033[K", bar.doing, bar.bytes ? ", " : "",
            bar.bytes ? units_size(bar.bytes).text : "");
    bar.shown = true;
    bar.due = clock_ms() + THEN_EVERY_MS;
}

void progress_bar_hide(void)
{
    if (bar.shown)
        fputs("\r\033[K", stderr);
    bar.shown = false;
    bar.doing = NULL;
}

static void on_phase(void *context, const char *doing)
{
    bool was_shown = bar.shown;
    progress_bar_hide();
    bar.doing = doing;
    bar.bytes = 0;
    bar.due = clock_ms() + FIRST_AFTER_MS;
    /* A wait produces no ticks, so it has to be drawn at once. */
    if (doing && (was_shown || strncmp(doing, "waiting", strlen("waiting")) == 0))
        draw();
}

static void on_tick(void *context, size_t bytes)
{
    bar.bytes += bytes;
    if (bar.doing && clock_ms() >= bar.due)
        draw();
}

struct progress progress_bar_callbacks(void)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return (struct progress){0};
    return (struct progress){.phase = on_phase, .tick = on_tick};
}
