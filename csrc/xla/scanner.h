/* A position in text, and the tokens that HLO and MLIR have in common. */
#ifndef PS_SCANNER_H
#define PS_SCANNER_H

#include "runtime/pool.h"
#include "xla/literal.h"

typedef struct {
    const char *begin, *at, *end;
    const char *polled; /* where it last looked for an interrupt */
} ps_scanner;

/* The most of the text that a message repeats. */
enum { PS_MAX_QUOTED = 40 };

/* Fails with a message that starts with the line and column. That takes a pass over the text so
 * far, so a grammar must not fail and then go on. */
ps_status ps_syntax_error(const ps_scanner *s, const char *format, ...) PS_PRINTF(2, 3);
/* Fails, saying what was expected and what stands there instead. */
ps_status ps_expected(const ps_scanner *s, const char *what);

PS_INLINE ps_scanner ps_scanner_at(const ps_scanner *s, const char *at) {
    return (ps_scanner){s->begin, at, s->end, at};
}

/* Looks for an interrupt, once in a while. */
PS_INLINE ps_status ps_poll_scanner(ps_scanner *s) {
    if (s->at - s->polled < 4 << 20) return PS_OK;
    s->polled = s->at;
    return ps_poll();
}

/* <ctype.h> follows the locale. */
PS_INLINE bool ps_is_digit(int c) { return c >= '0' && c <= '9'; }
PS_INLINE int ps_lower(int c) { return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c; }

/* Whether a span is `word`, which is in lower case, in either case. */
PS_INLINE bool ps_spells(ps_span span, const char *word) {
    size_t i = 0;
    while (i < span.length && word[i] && ps_lower(span.at[i]) == word[i]) i++;
    return i == span.length && !word[i];
}

/* Reads a span of digits in base 10 or 16. A number past 64 bits sets `*huge`. */
PS_INLINE bool ps_read_unsigned(ps_span digits, unsigned base, uint64_t *value, bool *huge) {
    *value = 0;
    *huge = false;
    for (size_t i = 0; i < digits.length; i++) {
        const int c = ps_lower(digits.at[i]);
        if (!ps_is_digit(c) && (base != 16 || c < 'a' || c > 'f')) return false;
        const unsigned digit = (unsigned)(ps_is_digit(c) ? c - '0' : c - 'a' + 10);
        *huge |= *value > UINT64_MAX / base || *value * base > UINT64_MAX - digit;
        *value = *value * base + digit;
    }
    return digits.length;
}

/* Whether `c` comes next, with no space before it. */
PS_INLINE bool ps_touches(const ps_scanner *s, char c) { return s->at < s->end && *s->at == c; }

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

PS_INLINE ps_status ps_expect(ps_scanner *s, char c) {
    return ps_take(s, c) ? PS_OK : ps_expected(s, (const char[]){'\'', c, '\'', '\0'});
}

/* Takes these very characters. */
bool ps_take_text(ps_scanner *s, const char *text);

/* The name or number that comes next, which is empty if none does. */
ps_span ps_peek_word(ps_scanner *s);
ps_span ps_take_any_word(ps_scanner *s);
/* Takes a whole word, in either case. */
bool ps_take_word(ps_scanner *s, const char *word);
/* Takes a whole number from 0 up, if one that fits comes next. */
bool ps_take_count(ps_scanner *s, ptrdiff_t *count);
/* Takes a quoted string that is closed, and gives its inside as it is written. */
bool ps_take_string(ps_scanner *s, ps_span *inside);
/* Takes a string or a word. */
ps_span ps_take_name(ps_scanner *s);
/* Takes `[ROOT] name =`, if that comes next. */
void ps_skip_assignment(ps_scanner *s);

/* Passes a word, a string or one other byte. Fails at the end, and on a string or a comment that
 * is not closed. */
ps_status ps_skip_token(ps_scanner *s);
/* The same, but from (, [ or { it passes everything up to the matching bracket. */
ps_status ps_skip_group(ps_scanner *s);

/* 1 for (, [ and {, -1 for their counterparts, and otherwise 0. */
PS_INLINE int ps_depth_change(int c) {
    return (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
}

PS_INLINE ps_span ps_without_percent(ps_span name) {
    return name.length && *name.at == '%' ? (ps_span){name.at + 1, name.length - 1} : name;
}

#endif
