/* Fuzzes the init's parser of DNS queries, and the replies that it writes over them. */
#include "executor/init/dns_message.h"
#include "tests/fuzz/fuzz.h"

#define HEADER "id\1\0\0\1\0\0\0\0\0\0"

void fuzz_prepare(void)
{
    SEED(HEADER "\7Example\3org\0\0\1\0\1");
    SEED(HEADER "\3a.b\3\r\n \0\0\34\0\1");
    SEED(HEADER "\300\14\0\1\0\1");
    OWNED_BUFFER longest = {0};
    buffer_append(&longest, HEADER, sizeof HEADER - 1);
    buffer_printf(&longest, "\77%063d\77%063d\77%063d\75%061d", 0, 0, 0, 0);
    buffer_append(&longest, "\0\0\1\0\1", 5);
    fuzz_seed(longest.data, longest.size);
}

void fuzz_one(struct cursor input)
{
    size_t size = input.left < DNS_MESSAGE_BYTES ? input.left : DNS_MESSAGE_BYTES;
    OWNED_MEMORY uint8_t *exact = malloc(size + !size);
    CHECK(exact);
    memcpy(exact, input.at, size);
    struct dns_question question;
    if (!dns_message_read(exact, size, &question))
        return;
    /* The init puts the name in a request to the proxy, and in its report. */
    CHECK(strlen(question.name) <= DNS_NAME_BYTES && question.end <= size);
    CHECK(fuzz_is_made_of(question.name, LOWER DIGITS "-_."));
    CHECK(question.name[0] != '.' && !strstr(question.name, ".."));

    uint8_t reply[DNS_MESSAGE_BYTES];
    memcpy(reply, exact, size);
    size_t reply_size = dns_message_reply(reply, &question, DNS_FOUND, &(struct in_addr){1});
    CHECK(reply_size > question.end && reply_size <= sizeof reply);
    /* The init must never answer a reply, or it could be made to answer itself for ever. */
    CHECK(!dns_message_read(reply, reply_size, &question));
}
