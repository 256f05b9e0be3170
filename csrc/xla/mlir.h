/* The grammar of MLIR. On failure, the caller frees what has been built so far. */
#ifndef PS_MLIR_H
#define PS_MLIR_H

#include "xla/scanner.h"

/* ---- mlir_attribute.c ---- */

bool ps_starts_attribute(ps_scanner s);
/* Sets the constant's value. A dense_resource sets its key too, and leaves the data for later. */
ps_status ps_parse_attribute(ps_scanner *s, ps_constant *constant);

/* ---- mlir_blob.c ---- */

/* Fills an array of `size` elements from the inside of a string "0x...". */
ps_status ps_read_hex_elements(const ps_scanner *s, ps_span hex, ps_literal *array, ptrdiff_t size);

typedef struct ps_blob ps_blob;

/* Reads a section `{-# ... #-}` if one comes next, and adds its blobs to a list. */
ps_status ps_parse_resources(ps_scanner *s, ps_blob **blobs);
/* Gives each dense_resource its data. One whose blob is not there loses its value. */
ps_status ps_resolve_resources(const ps_scanner *s, ps_blob *blobs, ps_constant *first);
void ps_free_blobs(ps_blob *blobs);

/* ---- mlir_module.c ---- */

bool ps_starts_mlir_module(ps_scanner s);
bool ps_starts_constant_operation(ps_scanner s);
/* Reads the whole text as one attribute, or as one operation that makes a constant. */
ps_status ps_parse_mlir_literal(ps_scanner *s, bool is_operation, ps_literal **result);
ps_status ps_parse_mlir_module(ps_scanner *s, ps_constant **first);

#endif
