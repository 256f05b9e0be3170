/* The grammar of HLO. On failure, the caller frees what has been built so far. */
#ifndef PS_HLO_H
#define PS_HLO_H

#include "xla/scanner.h"

/* ---- hlo_literal.c ---- */

/* Reads the whole text as one literal or constant. */
ps_status ps_parse_hlo_literal(ps_scanner *s, ps_literal **result);
/* Reads `shape constant(values)`. The result is NULL if the values were left out. */
ps_status ps_parse_hlo_constant(ps_scanner *s, ps_literal **result);

/* ---- hlo_module.c ---- */

bool ps_starts_hlo_module(ps_scanner s);
ps_status ps_parse_hlo_module(ps_scanner *s, ps_constant **first);

#endif
