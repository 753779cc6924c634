/* All that the example needs of its hardware. To port it, rewrite board.c. */
#ifndef BOARD_H
#define BOARD_H

#include "edge_cl.h"

extern const ecl_port board_link; /* the UART to the Linux board */

void board_print(const char *text);

#endif
