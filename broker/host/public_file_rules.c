#include "broker/host/public_file_rules.h"

#include <fnmatch.h>
#include <string.h>

#include "base/os/dir.h"
#include "executor/setup/host_image.h"

/* The first pattern that matches decides. A star matches a slash only in a HOST_PRIVATE rule. The
 * paths in /var have no wildcards, because /var is too large to search. */
static const struct host_rule rules[] = {
    /* The machine's identity, including the certificates that are made for its name. */
    {HOST_PRIVATE, "/etc/machine-*", NULL},
    {HOST_PRIVATE, "/etc/hostname", NULL},
    {HOST_PRIVATE, "/etc/hosts*", NULL},
    {HOST_PRIVATE, "/etc/resolv*", NULL},
    {HOST_PRIVATE, "/etc/localtime", NULL},
    {HOST_PRIVATE, "/etc/timezone", NULL},
    {HOST_PRIVATE, "/etc/fstab", NULL},
    {HOST_PRIVATE, "/etc/ssl/certs/ssl-cert-snakeoil.pem", NULL},
    {HOST_PRIVATE, "/etc/pki/tls/certs/localhost.crt", NULL},
    /* Its users, and how they log in. */
    {HOST_PRIVATE, "/etc/passwd*", NULL},
    {HOST_PRIVATE, "/etc/group*", NULL},
    {HOST_PRIVATE, "/etc/*shadow", NULL},
    {HOST_PRIVATE, "/etc/sub[ug]id*", NULL},
    {HOST_PRIVATE, "/etc/sudoers*", NULL},
    {HOST_PRIVATE, "/etc/pam.d", NULL},
    {HOST_PRIVATE, "/etc/security", NULL},
    {HOST_PRIVATE, "/etc/ssh", NULL},
    /* Its credentials, and the servers from which it gets software. */
    {HOST_PRIVATE, "/etc/*/private", NULL},
    {HOST_PRIVATE, "/etc/apt", NULL},
    {HOST_PRIVATE, "/etc/yum.repos.d", NULL},
    {HOST_PRIVATE, "/etc/pacman.*", NULL},
    {HOST_PRIVATE, "/etc/*pip.conf", NULL},
    {HOST_PRIVATE, "/etc/*npmrc", NULL},
    {HOST_PRIVATE, "/etc/*netrc", NULL},
    {HOST_PRIVATE, "/etc/gitconfig", NULL},
    /* Its variables. A login shell would replace the run's PATH with the one in these files. */
    {HOST_PRIVATE, "/etc/environment*", NULL},
    {HOST_PRIVATE, "/etc/profile*", NULL},
    /* The services that it runs. */
    {HOST_PRIVATE, "/etc/systemd", NULL},
    {HOST_PRIVATE, "/etc/init.d", NULL},
    {HOST_PRIVATE, "/etc/rc*.d", NULL},
    {HOST_PRIVATE, "/etc/cron*", NULL},
    {HOST_PRIVATE, "/etc/logrotate.d", NULL},
    {HOST_PRIVATE, "/etc/apparmor.d", NULL},

    {HOST_CERTIFICATES, "/etc/ssl/certs", NULL},
    {HOST_CERTIFICATES, "/etc/ssl/cert.pem", NULL},
    {HOST_CERTIFICATES, "/etc/pki/tls/certs", NULL},
    {HOST_CERTIFICATES, "/etc/pki/ca-trust/source", NULL},
    {HOST_CERTIFICATES, "/etc/ca-certificates/trust-source", NULL},
    {HOST_CERTIFICATES, "/etc/pki/ca-trust/extracted", NULL},
    {HOST_CERTIFICATES, "/etc/ca-certificates/extracted", NULL},
    {HOST_CERTIFICATES, "/var/lib/ca-certificates", NULL},

    /* Indexes of the installed packages, libraries, fonts, manuals, schemas and dictionaries. */
    {HOST_GENERATED, "/etc/os-release", &form_os_release},
    {HOST_GENERATED, "/etc/ld.so.cache", &form_loader_cache},
    {HOST_GENERATED, "/etc/ld-musl-*.path", &form_paths},
    {HOST_GENERATED, "/etc/shells", &form_paths},
    {HOST_GENERATED, "/etc/papersize", &form_words},
    {HOST_GENERATED, "/etc/xml/catalog", &form_xml_catalog},
    {HOST_GENERATED, "/etc/xml/*.xml", &form_xml_catalog},
    {HOST_GENERATED, "/etc/sgml/*.cat", &form_sgml_catalog},
    {HOST_GENERATED, "/etc/texmf/web2c/texmf.cnf", &form_texmf},
    {HOST_GENERATED, "/etc/perl/XML/SAX/ParserDetails.ini", &form_sax_parsers},
    {HOST_GENERATED, "/etc/crypto-policies/back-ends/*.config", &form_crypto_policy},
    {HOST_GENERATED, "/var/cache/fontconfig", &form_font_cache},
    {HOST_GENERATED, "/var/cache/man/index.db", &form_manual_index},
    {HOST_GENERATED, "/var/lib/aspell", &form_aspell_hash},
    {HOST_GENERATED, "/var/lib/dpkg/arch", &form_words},
    {HOST_GENERATED, "/var/lib/dpkg/status", &form_dpkg_status},
    {HOST_GENERATED, "/var/lib/ghc/package.conf.d", &form_ghc_cache},
    {HOST_GENERATED, "/var/lib/ghc/package.conf.d/package.cache.lock", &form_empty},
    {HOST_GENERATED, "/var/lib/ghostscript/fonts/Fontmap", &form_font_map},
    {HOST_GENERATED, "/var/lib/ghostscript/fonts/cidfmap", &form_font_map},
    {HOST_GENERATED, "/var/lib/ispell", &form_ispell_hash},
    {HOST_GENERATED, "/var/lib/sgml-base/supercatalog", &form_sgml_catalog},
    /* Install scripts fill these folders with links. */
    {HOST_GENERATED, "/var/lib/ghostscript/CMap", NULL},
    {HOST_GENERATED, "/var/lib/libreoffice/share/prereg/bundled", NULL},
    {HOST_GENERATED, "/var/lib/vim/addons", NULL},

    {HOST_ESSENTIAL, "/etc/ssl/openssl.cnf", &form_openssl},
    {HOST_ESSENTIAL, "/etc/pki/tls/openssl.cnf", &form_openssl},
    {HOST_ESSENTIAL, "/etc/java*/security/java.security", &form_java_security},
    {HOST_ESSENTIAL, "/etc/java/*/*/security/java.security", &form_java_security},
    {HOST_ESSENTIAL, "/etc/java/*/*/*/security/java.security", &form_java_security},
    {HOST_ESSENTIAL, "/etc/java*/jvm*.cfg", &form_jvm_cfg},
    {HOST_ESSENTIAL, "/etc/java*/logging.properties", &form_java_logging},
    {HOST_ESSENTIAL, "/etc/fonts/fonts.conf", &form_fonts_conf},
    {HOST_ESSENTIAL, "/etc/matplotlibrc", &form_empty},
    {HOST_ESSENTIAL, "/etc/R/Makeconf", &form_r_makeconf},
    {HOST_ESSENTIAL, "/etc/R/Renviron", &form_r_environ},
    {HOST_ESSENTIAL, "/etc/R/ldpaths", &form_r_ldpaths},
    {HOST_ESSENTIAL, "/etc/R/repositories", &form_r_repositories},
    {HOST_ESSENTIAL, "/etc/mime.types", &form_mime_types},
    {HOST_ESSENTIAL, "/etc/protocols", &form_services},
    {HOST_ESSENTIAL, "/etc/services", &form_services},
};

const struct host_rule *host_rules_find(const char *path, const struct host_rule *inherited)
{
    static const struct host_rule packaged = {.kind = HOST_PACKAGED};
    /* The rules for /etc hold in /usr/local/etc too. */
    if (dir_contains(HOST_IMAGE_LOCAL_ETC, path))
        path += strlen("/usr/local");
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (fnmatch(rules[i].pattern, path, rules[i].kind == HOST_PRIVATE ? 0 : FNM_PATHNAME) == 0)
            return &rules[i];
    return inherited ?: &packaged;
}

void host_rules_list_var(struct buffer *paths)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (dir_contains("/var", rules[i].pattern))
            buffer_append_item(paths, rules[i].pattern);
}

void host_rules_describe(struct buffer *to)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        buffer_append_number(to, rules[i].kind, 1);
        buffer_append_item(to, rules[i].pattern);
        if (rules[i].form)
            file_form_describe(rules[i].form, to);
    }
}
