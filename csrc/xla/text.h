/* Reading and writing the two text languages: HLO, which is XLA's own, and MLIR, in which
 * StableHLO is written. Text is UTF-8. */
#ifndef PS_TEXT_H
#define PS_TEXT_H

#include "xla/literal.h"

typedef enum {
    PS_HLO_LITERAL, /* and anything unknown */
    PS_HLO_MODULE,
    PS_MLIR_ATTRIBUTE,
    PS_MLIR_OPERATION, /* a line from a module that makes a constant */
    PS_MLIR_MODULE,
} ps_text_kind;

/* Tells by how the text starts. */
ps_text_kind ps_kind_of_text(const char *text, size_t length);

/* On success the caller frees the result. Constants point into `text`. */
ps_status ps_parse_literal(const char *text, size_t length, ps_literal **result);
ps_status ps_parse_module(const char *text, size_t length, ps_constant **first);

/* Writes a tensor's values in HLO's braces, a piece at a time. Start with only `t` set. */
typedef struct {
    const ps_tensor *t;
    bool done;
    ptrdiff_t position[PS_MAX_RANK], offset_bytes; /* of the next element */
} ps_printer;

enum { PS_LEAST_PRINT_BYTES = 512 };

/* A bound from below on the length of the whole text. */
size_t ps_shortest_text_bytes(const ps_tensor *t);
/* Writes the next piece, and returns its length. */
size_t ps_print_values(ps_printer *p, char *text, size_t capacity);

#endif
