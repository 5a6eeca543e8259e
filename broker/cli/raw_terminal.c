#include "broker/cli/raw_terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>

static int resizes[2] = {-1, -1};
static struct termios saved;
static bool is_raw;
static void (*next_on_start)(void);

static struct winsize read_size(void)
{
    struct winsize size;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
            return size;
    return (struct winsize){.ws_row = 24, .ws_col = 80};
}

static void on_resize(int number)
{
    int before = errno;
    struct winsize size = read_size();
    while (write(resizes[1], &size, sizeof size) < 0 && errno == EINTR)
        ;
    errno = before;
}

/* Until the command starts, a signal ends this program at once, and would leave the terminal raw.
 */
static void on_start(void)
{
    next_on_start();
    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return;
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

int raw_terminal_prepare(struct run_request *request, struct error *err)
{
    static char text[sizeof "65535x65535"];
    if (pipe2(resizes, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, errno, "cannot follow the terminal's size");
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize, .sa_flags = SA_RESTART}, NULL);
    struct winsize size = read_size();
    snprintf(text, sizeof text, "%ux%u", size.ws_col, size.ws_row);
    request->terminal = text;
    request->resize_fd = &resizes[0];
    next_on_start = request->on_start;
    request->on_start = on_start;
    return 0;
}

void raw_terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
    is_raw = false;
}
