/* Fuzzes the filter that stands between a session's terminal and the user's own. The output is
 * checked by a grammar of the allowed sequences that shares no code with the filter. */
#include <regex.h>

#include "base/terminal_filter.h"
#include "tests/fuzz/fuzz.h"

/* A terminal reads a number with leading zeros as the same number. */
#define MODE "0*(1|7|12|25|47|1000|1002|1003|1004|1006|1047|1049|2004)"
#define ALLOWED \
    "^\033([78=>DEMc]|\\([B0]|\\[4[hl]" \
    "|\\[\\?;?" MODE "(;" MODE ")*[hl]" \
    "|\\[[0-9;:]*([@A-MPSTXZ`a-fmnrsu]| q))"

static regex_t allowed;

void fuzz_prepare(void)
{
    CHECK(regcomp(&allowed, ALLOWED, REG_EXTENDED) == 0);
    SEED("\1plain \xe2\x82\xac\r\n\033[1;38:5:9mred\033[m\033[2J\033[6n\033[4h\033[2 q");
    SEED("\2\033[?1049;25h\033(0\0337\033[?1000;1006h\033[?47l\033[?9999h\033[?1:5;9h");
    SEED("\3\033]52;c;eA==\a\033]0;title\033\\\033P$q\"p\033\\\033[21t\033[5i\033Z\005");
    SEED("\4\xc2\x9b"
         "21t\x9b"
         "21t\xc2\033[m\x9d\033\xc2\x9b\033[\030m\033[1\177m");
    fuzz_seed_long("\5\033[", '1', 62, "m");
}

static void check_output(const struct buffer *output)
{
    const char *text = buffer_text(output);
    CHECK(strlen(text) == output->size && text_is_utf8(text, output->size));
    for (size_t at = 0; at < output->size; at++) {
        uint8_t byte = (uint8_t)text[at];
        regmatch_t match;
        if (byte == '\033') {
            CHECK(regexec(&allowed, text + at, 1, &match, 0) == 0);
            at += (size_t)match.rm_eo - 1;
        } else {
            CHECK(byte >= ' ' ? byte != 0x7f : strchr("\a\b\t\n\v\f\r", byte) != NULL);
            /* U+0080 to U+009F are controls too, and some of them begin a sequence. */
            CHECK(byte != 0xc2 || (uint8_t)text[at + 1] >= 0xa0);
        }
    }
}

static struct buffer filter_in_pieces(struct cursor input, size_t piece)
{
    struct terminal_filter filter = {0};
    struct buffer output = {0};
    for (size_t at = 0; at < input.left; at += piece) {
        OWNED_BUFFER exact =
            fuzz_copy(input.at + at, piece < input.left - at ? piece : input.left - at);
        terminal_filter_append(&filter, &output, exact.data, exact.size);
    }
    terminal_filter_finish(&filter, &output);
    return output;
}

/* The first byte says in pieces of what size the input arrives. */
void fuzz_one(struct cursor input)
{
    if (input.left == 0)
        return;
    size_t piece = (uint8_t)*input.at % 16 + 1;
    input.at++;
    input.left--;
    OWNED_BUFFER whole = filter_in_pieces(input, SIZE_MAX / 2);
    OWNED_BUFFER split = filter_in_pieces(input, piece);
    check_output(&whole);
    CHECK(fuzz_same(&whole, &split));
}
