/* Reads one repository of an OCI registry. It believes nothing that it reads, and checks nothing:
 * that is for whoever holds the digests.
 *
 * A login or a token goes only to the registry itself, and to the token service that it names; a
 * redirect to another origin gets neither. Only a registry on the loopback may do without TLS. */
#pragma once

#include "base/io.h"

struct registry;

#define OWNED_REGISTRY OWNED(registry_close) struct registry

/* Both names are safe in a URL. Nothing is sent yet. */
int registry_open(const char *host, const char *repository, struct registry **registry,
                  struct error *err);
void registry_close(struct registry **registry);

enum registry_shelf {
    REGISTRY_MANIFESTS,
    REGISTRY_BLOBS,
};

struct registry_fetch {
    enum registry_shelf shelf;
    const char *reference; /* a tag or a digest */
    int file;              /* empty, and on the store's disk */
    uint64_t limit;
    void (*tick)(void *context, size_t bytes); /* optional */
    void *context;

    uint64_t size;
    char claimed[80]; /* the digest that the registry gave for it, or empty */
};

/* Tries again after a broken connection or a busy server, from where it had got to. */
int registry_fetch(struct registry *registry, struct registry_fetch *fetch, struct error *err);
