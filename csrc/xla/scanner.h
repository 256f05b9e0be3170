/* A position in literal text, and the tokens there. */
#ifndef PS_SCANNER_H
#define PS_SCANNER_H

#include "number/reference.h"

typedef struct {
    const char *begin, *at, *end;
} ps_scanner;

/* Fails with a message that starts with the line and column. */
ps_status ps_syntax_error(const ps_scanner *s, const char *format, ...) PS_PRINTF(2, 3);
/* Fails, saying what was expected and what stands there instead. */
ps_status ps_expected(const ps_scanner *s, const char *what);

void ps_skip_blanks(ps_scanner *s);

/* The functions below skip spaces and comments first. */

/* The next byte, or -1 at the end. */
PS_INLINE int ps_peek(ps_scanner *s) {
    if (s->at < s->end && *s->at == ' ') s->at++;
    if (s->at < s->end && ((signed char)*s->at <= ' ' || *s->at == '/')) ps_skip_blanks(s);
    return s->at < s->end ? (unsigned char)*s->at : -1;
}

PS_INLINE bool ps_take(ps_scanner *s, char c) {
    if (ps_peek(s) != c) return false;
    s->at++;
    return true;
}

/* The length of the name or number that comes next. */
size_t ps_word_length(ps_scanner *s);
/* Takes a whole word, in either case. */
bool ps_take_word(ps_scanner *s, const char *word);
/* Takes a whole number from 0 up, if one that fits comes next. */
bool ps_take_count(ps_scanner *s, ptrdiff_t *count);

/* Reads one element of a real dtype. Runs between ps_float_enter and ps_float_leave. */
ps_status ps_scan_real(ps_scanner *s, const ps_dtype *type, char *dst);

#endif
