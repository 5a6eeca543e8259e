/* Describes and checks the "forms" of the files in the host's /etc and /var that a container may
 * see although no installed package has their content, such as generated indexes and edited
 * settings. A form says what such a file is known to hold, for example a magic number or a pattern
 * for its lines. Everything else is left out, so nothing depends on recognizing a credential. This
 * module also recognizes certificates and private keys. */
#pragma once

#include "base/buffer.h"

struct file_form {
    /* If this is set, the file must start with these `magic_size` bytes. */
    const char *magic;
    size_t magic_size;
    /* If this is set, the file must hold this text. */
    const char *mark;
    /* If this is set, only the lines that match this extended regular expression are shown, without
     * their comments. Lines that a backslash joins count as one. */
    const char *line;
    /* If this is set, it follows those lines, or takes the place of the whole file. */
    const char *stand_in;
};

/* The forms of the indexes that install scripts make. */
extern const struct file_form form_aspell_hash, form_crypto_policy, form_dpkg_status,
    form_font_cache, form_font_map, form_ghc_cache, form_ispell_hash, form_loader_cache,
    form_manual_index, form_os_release, form_paths, form_sax_parsers, form_sgml_catalog, form_texmf,
    form_words, form_xml_catalog;
/* The forms of the settings without which programs do not start. */
extern const struct file_form form_empty, form_fonts_conf, form_java_logging, form_java_security,
    form_jvm_cfg, form_mime_types, form_openssl, form_r_environ, form_r_ldpaths, form_r_makeconf,
    form_r_repositories, form_services;

/* Replaces `content` with what may be shown of it, and returns 1. Returns 0 if it does not have the
 * form. */
int file_form_apply(const struct file_form *form, struct buffer *content, struct error *err);
/* Appends a text that differs whenever the form does. */
void file_form_describe(const struct file_form *form, struct buffer *to);

/* Returns whether the content holds a PEM private key. */
bool file_form_has_private_key(const struct buffer *content);
/* Returns whether the content holds a PEM certificate, or is a Java key store that holds nothing
 * but trusted certificates. */
bool file_form_has_certificates(const struct buffer *content);
