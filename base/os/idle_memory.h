/* Lets a process that expects to wait for a long time give back the memory that it is not using. */
#pragma once

/* Returns the heap's free pages to the system, and unmaps the pages of the program and its
 * libraries that are only copies of their files. The kernel maps such a page again when it is next
 * used, so other threads may keep running. */
void idle_memory_release(void);
