/* One line of progress on stderr, if that is a terminal and the work has taken a while. */
#pragma once

#include "broker/core/broker.h"

struct broker_progress progress_bar_progress(void);
/* Erases the line, and shows nothing until the next phase. */
void progress_bar_hide(void);
