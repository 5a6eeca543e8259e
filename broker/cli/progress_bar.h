/* Shows one line of progress on stderr, if stderr is a terminal and the work has taken a while. */
#pragma once

#include "broker/core/broker.h"

struct progress progress_bar_callbacks(void);
/* Erases the line, and shows nothing until the next phase. */
void progress_bar_hide(void);
