/* Lays Python's heap out for a clone, which pays for each page that it writes to. */
#pragma once

/* Fills the holes that start-up has left among the small objects, so that the script's first
 * objects of each size lie side by side, in memory that is already mapped. */
void heap_close_holes(void);
