/* XLA literals, and their text form. */
#ifndef PS_LITERAL_H
#define PS_LITERAL_H

#include "layout/tensor.h"

enum { PS_MAX_NESTING = 64 };

typedef struct ps_literal {
    enum { PS_LITERAL_ARRAY, PS_LITERAL_TUPLE, PS_LITERAL_TOKEN, PS_LITERAL_OPAQUE } kind;
    struct ps_literal *first, *next; /* a tuple's elements, as a list */
    /* An array. Its data comes from ps_alloc and is row-major, whatever minor_to_major says. */
    const ps_dtype *dtype;
    char *data;
    int ndim;
    ptrdiff_t dims[]; /* the shape, then minor_to_major */
} ps_literal;

/* Reads UTF-8 text. On success the caller frees `*result`; it may take over any `data` first. */
ps_status ps_parse_literal(const char *text, size_t length, ps_literal **result);
void ps_free_literal(ps_literal *literal);

/* Writes the values of a row-major tensor in XLA's braces. `*text` comes from ps_alloc. */
ps_status ps_print_values(const ps_tensor *t, char **text, size_t *length);

#endif
