/* SQLite fills a page with zeros when it frees it, and keeps it. These turn such pages into holes,
 * so that erasing gives the disk its room back. What the file reads as never changes. */
#pragma once

#define PAGE_BYTES 4096

/* For every database that this process writes from now on. */
void sparse_install(void);

/* For a database that has many free pages from before. Nobody may have it open. */
void sparse_catch_up(int database_fd);
