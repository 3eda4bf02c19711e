/* The pages that a restored machine is expected to touch. Each first touch costs a VM exit and a
 * fault, so they are mapped ahead. The list follows the snapshot in its file, as docs/monitor.md
 * describes, and is only a hint: a wrong one costs time, and changes nothing that the guest sees.
 */
#pragma once

#include <stdbool.h>

#include "vmm/api/control.h"
#include "vmm/arch/vm.h"
#include "vmm/core/ram.h"

#define PAGE_LIST_HEADER_SIZE 16
#define PAGE_LIST_RUN_SIZE 8
#define PAGE_LIST_MAX_RUNS ((CONTROL_PAGE_LIST_SIZE - PAGE_LIST_HEADER_SIZE) / PAGE_LIST_RUN_SIZE)
#define PAGE_LIST_MAX_PAGES 8192

/* `first` counts pages of RAM, as an extent's start counts bytes. */
struct page_run {
    uint32_t first;
    uint16_t count;
    bool is_written;
};

/* In rising order, and within the RAM. */
struct page_list {
    uint32_t count;
    struct page_run runs[PAGE_LIST_MAX_RUNS];
};

/* Reads one of the lists that follow each other from `offset`: that of `index`, or else the last.
 * Gives an empty list where there is none, or no sound one. */
void page_list_read(struct page_list *list, int fd, uint64_t offset, unsigned index,
                    uint64_t memory_bytes);

int page_list_write(const struct page_list *list, int fd, struct error *error);

/* Asks for huge pages wherever neither the snapshot nor the list has a page. */
void page_list_size_pages(const struct page_list *list, const struct ram *ram);

/* Makes this process's own copies of the pages that will be written. It is cheapest before there is
 * a VM to tell of each. */
void page_list_copy_ahead(const struct page_list *list, const struct ram *ram);

/* Enters every page in the VM's page tables, where the host can: Linux 6.11 and later. */
void page_list_map_ahead(const struct page_list *list, const struct ram *ram, const struct vm *vm);
