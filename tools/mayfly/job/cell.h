/* What a cell has made, apart from its streams. It comes from the guest as a run of named parts
 * (see struct cell_part), and may be cut short or be nonsense:
 *
 *   count                                the cell's number, in digits
 *   display, value                       begins one thing that was shown, or the cell's value
 *   text, html, png, ...                 one form of the thing that was last begun
 *   error_name, error_text, traceback    the exception that ended the cell */
#pragma once

#include "mayfly/common/json_writer.h"

/* Writes the members "execution_count", "value", "displays" and "exception". */
void cell_write_json(struct json_writer *writer, const struct blob *parts);
