#include "executor/init/dns_message.h"

#include <string.h>

enum {
    /* These are offsets in the header. */
    FLAGS_AT = 2,
    RESULT_AT = 3,
    QUESTION_COUNT_AT = 4,
    ANSWER_COUNT_AT = 6,
    HEADER_BYTES = 12,

    FLAG_REPLY = 0x80,
    FLAGS_OPERATION = 0x78,
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_RECURSION_DESIRED = 0x01,
    FLAG_RECURSION_AVAILABLE = 0x80, /* This flag shares a byte with the result. */

    LABEL_BYTES = 63,
    TYPE_AND_CLASS_BYTES = 4,
    CLASS_INTERNET = 1,
    NAME_POINTER = 0xc0,
    LIFETIME_S = 60,
};

static uint16_t read_number(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

/* Returns the character in lower case, or 0 if no host's name has it. */
static char host_character(uint8_t byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte - 'A' + 'a');
    bool plain =
        (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' || byte == '_';
    return (char)(plain ? byte : 0);
}

bool dns_message_read(const uint8_t *message, size_t size, struct dns_question *question)
{
    if (size <= HEADER_BYTES || message[FLAGS_AT] & (FLAG_REPLY | FLAGS_OPERATION) ||
        read_number(message + QUESTION_COUNT_AT) != 1)
        return false;
    size_t at = HEADER_BYTES;
    size_t length = 0;
    /* A question comes first, so its name has no earlier name to point to. */
    for (size_t label; (label = message[at++]) > 0;) {
        if (label > LABEL_BYTES || label >= size - at ||
            length + (length > 0) + label > DNS_NAME_BYTES)
            return false;
        if (length > 0)
            question->name[length++] = '.';
        while (label-- > 0)
            question->name[length++] = host_character(message[at++]);
    }
    if (size - at < TYPE_AND_CLASS_BYTES)
        return false;
    bool plain =
        !memchr(question->name, 0, length) && read_number(message + at + 2) == CLASS_INTERNET;
    question->name[plain ? length : 0] = '\0';
    question->type = read_number(message + at);
    question->end = at + TYPE_AND_CLASS_BYTES;
    return true;
}

size_t dns_message_reply(uint8_t message[static DNS_MESSAGE_BYTES],
                         const struct dns_question *question, enum dns_result result,
                         const struct in_addr *address)
{
    /* clang-format off */
    static const uint8_t answer[] = {
        NAME_POINTER, HEADER_BYTES, /* The name is that of the question. */
        0, DNS_TYPE_IPV4,
        0, CLASS_INTERNET,
        0, 0, 0, LIFETIME_S,
        0, sizeof *address,
    };
    /* clang-format on */
    message[FLAGS_AT] =
        FLAG_REPLY | FLAG_AUTHORITATIVE | (message[FLAGS_AT] & FLAG_RECURSION_DESIRED);
    message[RESULT_AT] = (uint8_t)(FLAG_RECURSION_AVAILABLE | result);
    memset(message + ANSWER_COUNT_AT, 0, HEADER_BYTES - ANSWER_COUNT_AT);
    if (!address)
        return question->end;
    message[ANSWER_COUNT_AT + 1] = 1;
    memcpy(message + question->end, answer, sizeof answer);
    memcpy(message + question->end + sizeof answer, address, sizeof *address);
    return question->end + sizeof answer + sizeof *address;
}
