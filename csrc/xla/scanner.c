#include "xla/scanner.h"

#include <stdarg.h>
#include <stdio.h>

/* Letters, digits and $ % + - . _ as a set of bits, since this is asked of every byte. */
static bool in_word(char c) {
    static const uint64_t SET[4] = {0x03ff683000000000, 0x07fffffe87fffffe};
    return SET[(uint8_t)c >> 6] >> (c & 63) & 1;
}

static bool starts(const ps_scanner *s, const char *text) {
    size_t n = strlen(text);
    return (size_t)(s->end - s->at) >= n && memcmp(s->at, text, n) == 0;
}

ps_status ps_syntax_error(const ps_scanner *s, const char *format, ...) {
    size_t line = 1, column = 1;
    for (const char *c = s->begin; c < s->at; c++) {
        if (*c == '\n' || (*c == '\r' && (c + 1 == s->end || c[1] != '\n'))) {
            line++;
            column = 1;
        } else
            column += (*c & 0xc0) != 0x80;
    }
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return ps_fail(PS_VALUE_ERROR, "line %zu, column %zu: %s", line, column, cause);
}

ps_status ps_expected(const ps_scanner *position, const char *what) {
    ps_scanner s = *position;
    int c = ps_peek(&s);
    if (c < 0) return ps_syntax_error(&s, "expected %s, but the text ends", what);
    if (c < ' ' || c > '~') return ps_syntax_error(&s, "expected %s, found byte 0x%02x", what, c);
    const size_t length = ps_peek_word(&s).length;
    return ps_syntax_error(&s, "expected %s, found '%.*s'", what,
                           (int)PS_MIN(PS_MAX(length, 1), PS_MAX_QUOTED), s.at);
}

void ps_skip_blanks(ps_scanner *s) {
    while (s->at < s->end) {
        if (*s->at == ' ' || (*s->at >= '\t' && *s->at <= '\r')) {
            s->at++;
        } else if (starts(s, "\xc2\xa0")) { /* the no-break space of text from a web page */
            s->at += 2;
        } else if (starts(s, "//")) {
            while (s->at < s->end && *s->at != '\n' && *s->at != '\r') s->at++;
        } else if (starts(s, "/*")) {
            ps_scanner after = ps_scanner_at(s, s->at + 2);
            while (after.at < after.end && !starts(&after, "*/")) after.at++;
            if (after.at == after.end) return;
            s->at = after.at + 2;
        } else {
            return;
        }
    }
}

bool ps_take_text(ps_scanner *s, const char *text) {
    if (ps_peek(s) != *text || !starts(s, text)) return false;
    s->at += strlen(text);
    return true;
}

ps_span ps_peek_word(ps_scanner *s) {
    ps_peek(s);
    const char *c = s->at;
    while (c < s->end && in_word(*c)) c++;
    return (ps_span){s->at, (size_t)(c - s->at)};
}

ps_span ps_take_any_word(ps_scanner *s) {
    const ps_span word = ps_peek_word(s);
    s->at += word.length;
    return word;
}

bool ps_take_word(ps_scanner *s, const char *word) {
    if (ps_lower(ps_peek(s)) != *word) return false;
    const ps_span next = ps_peek_word(s);
    if (!ps_spells(next, word)) return false;
    s->at += next.length;
    return true;
}

bool ps_take_count(ps_scanner *s, ptrdiff_t *count) {
    const ps_span digits = ps_peek_word(s);
    uint64_t value;
    bool huge;
    if (!ps_read_unsigned(digits, 10, &value, &huge) || huge || value > PTRDIFF_MAX) return false;
    s->at += digits.length;
    *count = (ptrdiff_t)value;
    return true;
}

bool ps_take_string(ps_scanner *s, ps_span *inside) {
    if (ps_peek(s) != '"') return false;
    const char *first = s->at + 1;
    for (const char *c = first; (c = memchr(c, '"', (size_t)(s->end - c))); c++) {
        const char *backslashes = c;
        while (backslashes[-1] == '\\') backslashes--;
        if ((c - backslashes) % 2) continue;
        *inside = (ps_span){first, (size_t)(c - first)};
        s->at = c + 1;
        return true;
    }
    return false;
}

ps_span ps_take_name(ps_scanner *s) {
    ps_span name;
    return ps_take_string(s, &name) ? name : ps_take_any_word(s);
}

void ps_skip_assignment(ps_scanner *s) {
    ps_scanner after = *s;
    ps_take_word(&after, "root");
    ps_take_any_word(&after);
    if (ps_take(&after, '=')) *s = after;
}

ps_status ps_skip_token(ps_scanner *s) {
    const int c = ps_peek(s);
    ps_span string;
    if (c < 0) return ps_syntax_error(s, "the text ends too early; is the file truncated?");
    if (c == '"' && !ps_take_string(s, &string))
        return ps_syntax_error(s, "this string is not closed; is the file truncated?");
    if (c == '/' && starts(s, "/*")) return ps_syntax_error(s, "this comment is not closed");
    if (c != '"' && !ps_take_any_word(s).length) s->at++;
    return ps_poll_scanner(s);
}

ps_status ps_skip_group(ps_scanner *s) {
    ptrdiff_t depth = 0;
    do {
        depth += ps_depth_change(ps_peek(s));
        if (depth < 0) return ps_syntax_error(s, "this '%c' closes nothing", *s->at);
        PS_TRY(ps_skip_token(s));
    } while (depth);
    return PS_OK;
}
