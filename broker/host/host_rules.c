#include "broker/host/host_rules.h"

#include <fnmatch.h>
#include <string.h>

#include "base/os/dir.h"

/* The first pattern that matches decides, and a star also matches a slash. The paths in /var have
 * no wildcards, because /var is too large to search. */
static const struct {
    enum host_rule rule;
    const char *pattern;
} rules[] = {
    /* The machine's identity, including the certificates that are made for its name. */
    {HOST_PRIVATE, "/etc/machine-*"},
    {HOST_PRIVATE, "/etc/hostname"},
    {HOST_PRIVATE, "/etc/hosts*"},
    {HOST_PRIVATE, "/etc/resolv*"},
    {HOST_PRIVATE, "/etc/localtime"},
    {HOST_PRIVATE, "/etc/timezone"},
    {HOST_PRIVATE, "/etc/fstab"},
    {HOST_PRIVATE, "/etc/ssl/certs/ssl-cert-snakeoil.pem"},
    {HOST_PRIVATE, "/etc/pki/tls/certs/localhost.crt"},
    /* Its users, and how they log in. */
    {HOST_PRIVATE, "/etc/passwd*"},
    {HOST_PRIVATE, "/etc/group*"},
    {HOST_PRIVATE, "/etc/*shadow"},
    {HOST_PRIVATE, "/etc/sub[ug]id*"},
    {HOST_PRIVATE, "/etc/sudoers*"},
    {HOST_PRIVATE, "/etc/pam.d"},
    {HOST_PRIVATE, "/etc/security"},
    {HOST_PRIVATE, "/etc/ssh"},
    /* Its credentials, and the servers from which it gets software. */
    {HOST_PRIVATE, "/etc/*/private"},
    {HOST_PRIVATE, "/etc/apt"},
    {HOST_PRIVATE, "/etc/yum.repos.d"},
    {HOST_PRIVATE, "/etc/pacman.*"},
    {HOST_PRIVATE, "/etc/*pip.conf"},
    {HOST_PRIVATE, "/etc/*npmrc"},
    {HOST_PRIVATE, "/etc/*netrc"},
    {HOST_PRIVATE, "/etc/gitconfig"},
    /* Its variables. A login shell would replace the run's PATH with the one in these files. */
    {HOST_PRIVATE, "/etc/environment*"},
    {HOST_PRIVATE, "/etc/profile*"},
    /* The services that it runs. */
    {HOST_PRIVATE, "/etc/systemd"},
    {HOST_PRIVATE, "/etc/init.d"},
    {HOST_PRIVATE, "/etc/rc*.d"},
    {HOST_PRIVATE, "/etc/cron*"},
    {HOST_PRIVATE, "/etc/logrotate.d"},
    {HOST_PRIVATE, "/etc/apparmor.d"},

    {HOST_CERTIFICATES, "/etc/ssl/certs"},
    {HOST_CERTIFICATES, "/etc/ssl/cert.pem"},
    {HOST_CERTIFICATES, "/etc/pki/tls/certs"},
    {HOST_CERTIFICATES, "/etc/pki/ca-trust/source"},
    {HOST_CERTIFICATES, "/etc/ca-certificates/trust-source"},
    {HOST_GENERATED, "/etc/ssl/certs/java/cacerts"},
    {HOST_GENERATED, "/etc/pki/ca-trust/extracted"},
    {HOST_GENERATED, "/etc/ca-certificates/extracted"},
    {HOST_GENERATED, "/var/lib/ca-certificates"},

    /* Indexes of the installed packages, libraries, fonts, manuals, schemas and dictionaries. */
    {HOST_GENERATED, "/etc/os-release"},
    {HOST_GENERATED, "/etc/ld.so.cache"},
    {HOST_GENERATED, "/etc/ld-musl-*.path"},
    {HOST_GENERATED, "/etc/shells"},
    {HOST_GENERATED, "/etc/mailcap"},
    {HOST_GENERATED, "/etc/papersize"},
    {HOST_GENERATED, "/etc/xml/catalog"},
    {HOST_GENERATED, "/etc/xml/*.xml"},
    {HOST_GENERATED, "/etc/sgml/*.cat"},
    {HOST_GENERATED, "/etc/texmf/web2c/*.cnf"},
    {HOST_GENERATED, "/etc/perl/XML/SAX/ParserDetails.ini"},
    {HOST_GENERATED, "/etc/crypto-policies/back-ends"},
    {HOST_GENERATED, "/var/cache/fontconfig"},
    {HOST_GENERATED, "/var/cache/man/index.db"},
    {HOST_GENERATED, "/var/lib/aspell"},
    {HOST_GENERATED, "/var/lib/dpkg/arch"},
    {HOST_GENERATED, "/var/lib/dpkg/status"},
    {HOST_GENERATED, "/var/lib/ghc/package.conf.d"},
    {HOST_GENERATED, "/var/lib/ghostscript"},
    {HOST_GENERATED, "/var/lib/ispell"},
    {HOST_GENERATED, "/var/lib/libreoffice/share/prereg"},
    {HOST_GENERATED, "/var/lib/sgml-base/supercatalog"},
    {HOST_GENERATED, "/var/lib/vim/addons"},

    {HOST_ESSENTIAL, "/etc/*/openssl.cnf"},
    {HOST_ESSENTIAL, "/etc/java*/java.security"},
    {HOST_ESSENTIAL, "/etc/java*/jvm*.cfg"},
    {HOST_ESSENTIAL, "/etc/fonts/fonts.conf"},
    {HOST_ESSENTIAL, "/etc/matplotlibrc"},
    {HOST_ESSENTIAL, "/etc/R/Makeconf"},
    {HOST_ESSENTIAL, "/etc/R/Renviron"},
    {HOST_ESSENTIAL, "/etc/R/ldpaths"},
    {HOST_ESSENTIAL, "/etc/mime.types"},
    {HOST_ESSENTIAL, "/etc/protocols"},
    {HOST_ESSENTIAL, "/etc/services"},
};

enum host_rule host_rules_find(const char *path, enum host_rule inherited)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (fnmatch(rules[i].pattern, path, 0) == 0)
            return rules[i].rule;
    return inherited;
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
        buffer_append_number(to, rules[i].rule, 1);
        buffer_append_item(to, rules[i].pattern);
    }
}

static bool contains(const struct buffer *content, const char *text)
{
    return memmem(buffer_text(content), content->size, text, strlen(text));
}

bool host_rules_has_private_key(const struct buffer *content)
{
    return contains(content, "PRIVATE KEY-----");
}

bool host_rules_has_certificate(const struct buffer *content)
{
    return contains(content, "CERTIFICATE-----");
}

static bool is_suspect(const char *line)
{
    static const char *const patterns[] = {"*passw*", "*secret*", "*token*",     "*api*key*",
                                           "*_pat=*", "*pin *=*", "*pin-value*", "*://*@*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], line, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

void host_rules_drop_suspect_lines(const struct buffer *content, struct buffer *to)
{
    for (const char *line = buffer_text(content); *line;) {
        size_t start = to->size;
        size_t size = strcspn(line, "\n");
        size += line[size] == '\n';
        buffer_append(to, line, size);
        if (!to->failed && is_suspect(to->data + start))
            buffer_truncate(to, start);
        line += size;
    }
}
