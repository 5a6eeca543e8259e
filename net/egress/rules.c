#include "net/egress/rules.h"

#include <ctype.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define PROXY_URL "http://127.0.0.1:3128"
#define GATEWAY_PREFIX "OUTSEAL_GATEWAY_"

_Static_assert(CHARTER_PORT == 3128, "PROXY_URL spells it");

static const char *const proxy_variables[] = {
    "HTTP_PROXY=" PROXY_URL,  "http_proxy=" PROXY_URL, "HTTPS_PROXY=" PROXY_URL,
    "https_proxy=" PROXY_URL, "NODE_USE_ENV_PROXY=1",
};
static const char *const bypass_names[] = {"NO_PROXY=", "no_proxy="};

/* Where each of its buffers is. */
static const size_t parts[] = {
    offsetof(struct charter, hosts),       offsetof(struct charter, gateways),
    offsetof(struct charter, pins),        offsetof(struct charter, secrets),
    offsetof(struct charter, credentials), offsetof(struct charter, fences),
};

static struct buffer *part_at(const struct charter *charter, size_t index)
{
    return (struct buffer *)((const char *)charter + parts[index]);
}

void charter_free(struct charter *charter)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_free(part_at(charter, i));
}

bool charter_opens_egress(const struct charter *charter)
{
    return charter->hosts.size > 0 || charter->gateways.size > 0;
}

void charter_encode(const struct charter *charter, struct buffer *to)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_append_part(to, part_at(charter, i));
    buffer_append_number(to, charter->unfenced, 1);
}

bool charter_decode(struct cursor *from, struct charter *charter)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        cursor_part(from, part_at(charter, i));
    charter->unfenced = cursor_number(from, 1);
    return !from->failed;
}

const struct pin *charter_find_pin(const struct charter *charter, const struct host *host)
{
    BUFFER_EACH (const struct pin, pin, &charter->pins)
        if (strcmp(pin->name, host->name) == 0)
            return pin;
    return NULL;
}

bool charter_admits(const struct charter *charter, const struct host *host, bool spelled_out,
                    const struct address *address)
{
    const struct pin *pin = charter_find_pin(charter, host);
    struct host literal = host_of_address(address, host->port);
    return address_scope(address) == ADDRESS_PUBLIC || hosts_cover(&charter->hosts, &literal) ||
           (spelled_out &&
            (host_equal(host, &literal) || (pin && address_equal(&pin->address, address))));
}

struct host charter_door(const struct charter *charter, const struct gateway *gateway)
{
    struct address address;
    address_parse("127.128.0.1", &address);
    address.bytes[15] += (uint8_t)(gateway - (const struct gateway *)charter->gateways.data);
    return host_of_address(&address, CHARTER_PORT);
}

const struct gateway *charter_find_gateway(const struct charter *charter, const struct host *door)
{
    BUFFER_EACH (const struct gateway, gateway, &charter->gateways) {
        struct host own = charter_door(charter, gateway);
        if (host_equal(&own, door))
            return gateway;
    }
    return NULL;
}

bool charter_lists(const char *words, const char *word)
{
    size_t size = strlen(word);
    for (const char *at = strchr(words, ' '); at; at = strchr(at + 1, ' '))
        if (size > 0 && strncasecmp(at + 1, word, size) == 0 && at[size + 1] == ' ')
            return true;
    return false;
}

/* The code's own servers are reached directly, unless a grant means the host's by the same word. */
static void list_bypassed(const struct charter *charter, struct buffer *list)
{
    static const char *const own[] = {"localhost", "127.0.0.1", "::1"};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        bool granted = false;
        BUFFER_EACH (const struct host, host, &charter->hosts)
            granted |= strcmp(host->name, own[i]) == 0;
        if (!granted)
            buffer_printf(list, "%s%s", list->size > 0 ? "," : "", own[i]);
    }
    BUFFER_EACH (const struct gateway, gateway, &charter->gateways)
        buffer_printf(list, "%s%s", list->size > 0 ? "," : "", charter_door(charter, gateway).name);
}

struct variable_name charter_variable(const struct gateway *gateway)
{
    struct variable_name name;
    snprintf(name.text, sizeof name.text, GATEWAY_PREFIX "%s", gateway->name);
    for (char *at = name.text; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    return name;
}

void charter_variables(const struct charter *charter, struct buffer *variables)
{
    if (!charter_opens_egress(charter))
        return;
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        buffer_append_item(variables, proxy_variables[i]);
    OWNED_BUFFER list = {0};
    list_bypassed(charter, &list);
    variables->failed |= list.failed;
    for (size_t i = 0; i < COUNT_OF(bypass_names); i++) {
        buffer_printf(variables, "%s", bypass_names[i]);
        buffer_append_item(variables, buffer_text(&list));
    }
    BUFFER_EACH (const struct gateway, gateway, &charter->gateways) {
        struct host door = charter_door(charter, gateway);
        buffer_printf(variables, "%s=http://%s%.*s", charter_variable(gateway).text,
                      host_format(&door).text, (int)url_stem_size(&gateway->url),
                      gateway->url.target);
        buffer_append_item(variables, "");
    }
}

bool charter_sets(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        if (strcmp(variable, proxy_variables[i]) == 0)
            return true;
    return strncasecmp(variable, bypass_names[0], strlen(bypass_names[0])) == 0 ||
           strncmp(variable, GATEWAY_PREFIX, strlen(GATEWAY_PREFIX)) == 0;
}
