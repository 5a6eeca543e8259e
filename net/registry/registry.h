/* Downloads manifests and blobs from one repository of an OCI registry. It does not verify them.
 * That is left to the caller, which knows the expected digests.
 *
 * A login or a token goes only to the registry itself, and to the token service that the registry
 * names. A redirect to another origin gets neither, but may be given an anonymous token that it
 * asks for. Only a registry on the loopback may do without TLS. */
#pragma once

#include "base/io.h"

struct registry;

#define OWNED_REGISTRY OWNED(registry_close) struct registry

/* Both names must be safe in a URL. Nothing is sent yet. */
int registry_open(const char *host, const char *repository, struct registry **registry,
                  struct error *err);
void registry_close(struct registry **registry);

enum registry_object_kind {
    REGISTRY_MANIFESTS,
    REGISTRY_BLOBS,
};

struct registry_fetch {
    enum registry_object_kind object_kind;
    const char *reference; /* This is a tag or a digest. */
    int file;              /* This file must be empty, and on the store's disk. */
    uint64_t limit;
    void (*tick)(void *context, size_t bytes); /* This optional callback reports progress. */
    void *context;

    uint64_t size;
    char claimed[80]; /* This is the digest that the registry reported, or empty. */
};

/* Downloads into `file`. After a broken connection or a busy server, it resumes where it
 * stopped. */
int registry_fetch(struct registry *registry, struct registry_fetch *fetch, struct error *err);
/* Asks which digest a manifest's `reference` stands for, and sets `claimed`. The request is a HEAD,
 * which Docker Hub does not count as a pull. It is tried only once. */
int registry_ask_digest(struct registry *registry, struct registry_fetch *fetch, struct error *err);
