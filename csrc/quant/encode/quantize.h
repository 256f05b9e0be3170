/* Quantizing to separate arrays of codes, scales and zero points. */
#ifndef PS_QUANTIZE_H
#define PS_QUANTIZE_H

#include "layout/tensor.h"

/* How a group's scale is found; see rules.c. */
typedef struct ps_scale_rule ps_scale_rule;

/* The rule of that name, or NULL. */
const ps_scale_rule *ps_find_scale_rule(const char *name);

enum { PS_MAX_PACKED_GROUP = 256 };

/* The tensors are row-major, in the machine's byte order, and apart from the source. */
typedef struct {
    const ps_scale_rule *rule;
    const ptrdiff_t *group; /* how many elements share a scale, along each axis of the source */
    const ps_dtype *dtype;  /* of the codes */
    /* One code for each element or, if `packed`, two codes of 4 bits a byte, the first lowest.
     * Packed groups lie along the last axis, and they and that axis have even lengths. */
    const ps_tensor *codes;
    bool packed;
    /* One scale for each group, and as many zero points or one for all. The rule reads or writes
     * them. A zero point of a float dtype is added before rounding. */
    const ps_tensor *scale, *zero_point;
    const ps_tensor *global_scale; /* one float32, if the rule has one; it replaces a 0 there */
    bool divide;                   /* by the scale, where the rule would multiply by its inverse */
    ps_cast cast;                  /* codes always saturate, and are nearest-even by default */
} ps_quantizing_request;

/* `largest` gets the greatest magnitude in the source as a float32, or NaN if it holds one. A rule
 * that is given its scales does not look, and gives 0. */
ps_status ps_quantize_groups(const ps_quantizing_request *request, const ps_tensor *src,
                             float *largest);

#endif
