/* XLA literals, and the constants of a module. */
#ifndef PS_LITERAL_H
#define PS_LITERAL_H

#include "layout/tensor.h"

enum { PS_MAX_NESTING = 64 };

typedef enum {
    PS_LITERAL_ARRAY,
    PS_LITERAL_TUPLE,
    PS_LITERAL_TOKEN,
    PS_LITERAL_OPAQUE,
} ps_literal_kind;

typedef struct ps_literal {
    ps_literal_kind kind;
    struct ps_literal *first, *next; /* a tuple's elements, as a list */
    /* An array. Its data comes from ps_alloc and is row-major, whatever minor_to_major says. */
    const ps_dtype *dtype;
    char *data;
    bool splat; /* the data is one element, which stands for all */
    int ndim;
    ptrdiff_t dims[]; /* the shape, then minor_to_major */
} ps_literal;

/* A piece of the text that was read. */
typedef struct {
    const char *at;
    size_t length;
} ps_span;

typedef struct ps_constant {
    struct ps_constant *next;
    ps_span function, name; /* as written, without quotes, @ or % */
    ps_literal *value;      /* NULL if the printer left it out */
    ps_span resource;       /* the key of a dense_resource */
    /* The index of an earlier constant with the same resource, or -1. If there is one, that holds
     * the data of both. */
    ptrdiff_t lender;
} ps_constant;

/* These two put a new, empty object in `*slot`. An array is row-major and has no data yet. */
ps_status ps_new_literal(ps_literal **slot, ps_literal_kind kind);
ps_status ps_new_array(ps_literal **slot, const ps_dtype *dtype, const ptrdiff_t *shape, int ndim);
/* Adds a constant at `**tail`, the end of a list, and moves `*tail` on. Returns NULL on failure. */
ps_constant *ps_append_constant(ps_constant ***tail, ps_span function, ps_span name);

/* The caller may take over any `data` first. */
void ps_free_literal(ps_literal *literal);
void ps_free_constants(ps_constant *first);

#endif
