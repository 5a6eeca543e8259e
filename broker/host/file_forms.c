#include "broker/host/file_forms.h"

#include <regex.h>
#include <string.h>

#define MAGIC(bytes) .magic = (bytes), .magic_size = sizeof(bytes) - 1

#define BLANK "[ \t]"
#define EQUALS BLANK "*=" BLANK "*"
#define WORD "[[:alnum:]_.+-]+"
#define SYSTEM_PATH "/(usr|etc|opt|var/lib|s?bin|lib[0-9]*)(/" WORD ")*/?"
/* The value of a known setting. It has no room for a URL, a login or a second setting. */
#define VALUE "([[:alnum:] \t_.,+/%$(){}'\"-]|:[^/=#]|:/[[:alnum:]])*"

const struct file_form form_aspell_hash = {MAGIC("aspell default speller")};
const struct file_form form_dpkg_status = {MAGIC("Package: ")};
const struct file_form form_font_cache = {MAGIC("\x04\xfc\x02\xfc")};
const struct file_form form_ghc_cache = {MAGIC("\0ghcpkg\0")};
const struct file_form form_ispell_hash = {MAGIC("\x02\x96")};
const struct file_form form_loader_cache = {.mark = "glibc-ld.so.cache"};
const struct file_form form_manual_index = {MAGIC("\xcf\x9a\x57\x13")};
const struct file_form form_paths = {.line = SYSTEM_PATH "(:" SYSTEM_PATH ")*"};
const struct file_form form_words = {.line = "[[:alnum:]-]{1,16}"};

const struct file_form form_crypto_policy = {
    .line = "\\[(global|overrides|priorities)]|"
            "(CipherString|Ciphersuites|D?TLS\\.M(in|ax)Protocol|SignatureAlgorithms|Groups|SYSTEM|"
            "override-mode|(tls-)?(en|dis)abled-[a-z]+|(in)?secure-[a-z-]+|"
            "min-verification-profile|jdk\\.[a-z]+\\.[a-z]+Algorithms)" EQUALS
            "[[:alnum:] _.,:+!@%<=&-]*",
};

const struct file_form form_font_map = {
    .line = "/" WORD " +(/" WORD "|\\(" SYSTEM_PATH "\\)|<< /FileType .* >>) *;",
    .stand_in = "",
};

const struct file_form form_os_release = {
    .line = "((PRETTY_|CPE_)?NAME|ID(_LIKE)?|VERSION(_ID)?|(VERSION|UBUNTU)_CODENAME|"
            "(BUILD|PLATFORM|VARIANT)_ID|VARIANT)=" VALUE,
};

const struct file_form form_sax_parsers = {
    .line = "\\[XML(::[[:alnum:]]+)+]|http://xml\\.org/sax/features/[a-z-]+ = [01]",
};

const struct file_form form_sgml_catalog = {.line = "CATALOG +\"?" SYSTEM_PATH "\"?"};

const struct file_form form_texmf = {
    .line = "(TEXMF[A-Z]*|[A-Z0-9]+(INPUTS|FONTS)|OSFONTDIR|[a-z_]+_(memory|size))" EQUALS
            "[[:alnum:]_.,:;!~/${}-]*",
    .stand_in = "",
};

const struct file_form form_xml_catalog = {
    .mark = "<catalog xmlns=\"urn:oasis:names:tc:entity:xmlns:xml:catalog\"",
    .line = BLANK "*(<catalog xmlns=\"[a-z:]+\"( prefer=\"[a-z]+\")?/?>|</catalog>|"
                  "<(public|system|uri|(delegate|rewrite)(Public|System|URI)|nextCatalog)"
                  "( (name|(publicId|systemId|uri)(StartString)?)=\"[^\"@?]*\")?"
                  " (catalog|uri|rewritePrefix)=\"(file://)?" SYSTEM_PATH "\" ?/>)",
};

const struct file_form form_empty = {.stand_in = ""};
const struct file_form form_jvm_cfg = {.line = "-[a-z]+ +(KNOWN|IGNORE|ERROR|ALIASED_TO +-[a-z]+)"};
const struct file_form form_mime_types = {.line =
                                              "[a-z-]+/" WORD "(" BLANK "+[[:alnum:]~%.+_-]+)*"};

/* This is the form of /etc/protocols too. */
const struct file_form form_services = {
    .line = WORD BLANK "+[0-9]{1,5}(/[a-z]+)?(" BLANK "+" WORD ")*",
};

const struct file_form form_fonts_conf = {
    .stand_in = "<fontconfig>\n"
                "  <dir>/usr/share/fonts</dir>\n"
                "  <dir>/usr/local/share/fonts</dir>\n"
                "  <dir prefix=\"xdg\">fonts</dir>\n"
                "  <dir>~/.fonts</dir>\n"
                "  <include ignore_missing=\"yes\">conf.d</include>\n"
                "  <cachedir>/var/cache/fontconfig</cachedir>\n"
                "  <cachedir prefix=\"xdg\">fontconfig</cachedir>\n"
                "</fontconfig>\n",
};

const struct file_form form_java_logging = {
    .stand_in = "handlers=java.util.logging.ConsoleHandler\n.level=INFO\n",
};

/* The providers and the lists of weak algorithms differ between versions, so the host's are
 * kept. */
const struct file_form form_java_security = {
    .line = "(security\\.provider\\.[0-9]+|(policy|login\\.configuration)\\.provider)" EQUALS WORD
            "|securerandom\\.source=file:/dev/u?random|"
            "policy\\.url\\.[0-9]=file:\\$\\{(java|user)\\.home}(/" WORD ")+|"
            "jdk\\.xml\\.dsig\\.secureValidationPolicy=([[:alnum:] \t,]|http://www\\.w3\\.org/"
            "[[:alnum:]/#-]+)*|"
            "(securerandom\\.strongAlgorithms|policy\\.(expandProperties|allowSystemProperty)|"
            "keystore\\.type(\\.compat)?|package\\.(access|definition)|crypto\\.policy|"
            "security\\.overridePropertiesFile|ssl\\.(Key|Trust)ManagerFactory\\.algorithm|"
            "networkaddress\\.cache(\\.negative)?\\.ttl|jceks\\.key\\.serialFilter|"
            "jdk\\.[a-z]+\\.((disabled|legacy)Algorithms|keyLimits|caDistrustPolicies|"
            "alpnCharset))" EQUALS "[[:alnum:] \t_.,:;/<>&^$!*-]*",
};

/* `openssl req` and `openssl ca` need these sections. */
const struct file_form form_openssl = {
    .stand_in = "[req]\n"
                "distinguished_name = req_distinguished_name\n"
                "x509_extensions = v3_ca\n"
                "[req_distinguished_name]\n"
                "commonName = Common name\n"
                "[v3_req]\n"
                "basicConstraints = CA:FALSE\n"
                "keyUsage = digitalSignature, keyEncipherment\n"
                "[v3_ca]\n"
                "basicConstraints = critical, CA:TRUE\n"
                "subjectKeyIdentifier = hash\n"
                "authorityKeyIdentifier = keyid:always\n"
                "[usr_cert]\n"
                "basicConstraints = CA:FALSE\n"
                "[ca]\n"
                "default_ca = CA_default\n"
                "[CA_default]\n"
                "dir = ./demoCA\n"
                "certificate = $dir/cacert.pem\n"
                "private_key = $dir/private/cakey.pem\n"
                "database = $dir/index.txt\n"
                "serial = $dir/serial\n"
                "new_certs_dir = $dir/newcerts\n"
                "default_days = 365\n"
                "default_md = default\n"
                "x509_extensions = usr_cert\n"
                "policy = policy_anything\n"
                "[policy_anything]\n"
                "commonName = supplied\n",
};

const struct file_form form_r_environ = {
    .line = "(R_(PLATFORM|SYSTEM_ABI|PAPERSIZE(_USER)?|RD4PDF|BROWSER|PDFVIEWER|LIBS(_USER|_SITE)?|"
            "(PRINT|TEXI2DVI|GZIP|UNZIP|ZIP|BZIP)CMD|STRIP_(SHARED|STATIC)_LIB)|"
            "EDITOR|PAGER|LN_S|MAKE|SED|TAR)=" VALUE,
};

/* `R CMD javareconf` rewrites this file and Makeconf on many hosts. */
const struct file_form form_r_ldpaths = {
    .line = ": \\$\\{(JAVA_HOME|R_JAVA_LD_LIBRARY_PATH)=(\\$\\{JAVA_HOME})?(/" WORD ")*}",
    .stand_in = "libraries=$R_HOME/lib${R_JAVA_LD_LIBRARY_PATH:+:$R_JAVA_LD_LIBRARY_PATH}\n"
                "export LD_LIBRARY_PATH=\"$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"\n",
};

/* A macro that is given to the compiler may hold anything, so only two are accepted. */
#define COMPILER_WORD \
    "(-DNDEBUG|-D_FORTIFY_SOURCE=[0-9]|-[fmWs][[:alnum:]_.,+/=-]+|" \
    "(-[^D \t#]|[[:alnum:]$\"/.])[[:alnum:]_.+/$()\"-]*)"

const struct file_form form_r_makeconf = {
    .line = "include \\$\\(R_SHARE_DIR\\)/make/vars\\.mk|"
            "([A-Z0-9_]*(FLAGS(_R)?|LIBS|_VISIBILITY)|"
            "(SHLIB|DYLIB|MAIN)_([A-Z0-9]*LD|LINK|EXT|LIBADD)|"
            "CC[0-9]*|CXX[0-9]*(STD)?|FC|OBJC(XX)?|AR|NM|RANLIB|SED|SHELL|YACC|ECHO|JAR|"
            "JAVA(C|_HOME)?|LIB(M|R[01]?|nn|TOOL)|R_ARCH|STRIP_(SHARED|STATIC)_LIB)" EQUALS
            "(" COMPILER_WORD "( +" COMPILER_WORD ")*)?",
    .stand_in = "%.o: %.c; $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c $< -o $@\n"
                "%.o: %.cc; $(CXX) $(ALL_CPPFLAGS) $(ALL_CXXFLAGS) -c $< -o $@\n"
                "%.o: %.cpp; $(CXX) $(ALL_CPPFLAGS) $(ALL_CXXFLAGS) -c $< -o $@\n"
                "%.o: %.f; $(FC) $(ALL_FFLAGS) -c $< -o $@\n"
                "%.o: %.f90; $(FC) $(ALL_FCFLAGS) -c $< -o $@\n"
                "%.o: %.f95; $(FC) $(ALL_FCFLAGS) -c $< -o $@\n",
};

const struct file_form form_r_repositories = {
    .stand_in = "menu_name\tURL\tdefault\tsource\twin.binary\tmac.binary\n"
                "CRAN\tCRAN\t@CRAN@\tTRUE\tTRUE\tTRUE\tTRUE\n",
};

static bool contains(const struct buffer *content, const char *text)
{
    return memmem(buffer_text(content), content->size, text, strlen(text));
}

/* Reads the line at `text`, and those that backslashes join to it. Returns what follows them. */
static const char *read_line(const char *text, struct buffer *line)
{
    buffer_truncate(line, 0);
    for (bool joined = true; joined;) {
        size_t size = strcspn(text, "\n");
        joined = size > 0 && text[size - 1] == '\\' && text[0] != '#';
        buffer_append(line, text, size - joined);
        text += size + (text[size] == '\n');
    }
    return text;
}

static int keep_lines(const char *pattern, const char *text, struct buffer *kept, struct error *err)
{
    OWNED_BUFFER line = {0};
    regex_t expression;
    buffer_printf(&line, "^(%s)" BLANK "*(#.*)?$", pattern);
    if (line.failed || regcomp(&expression, line.data, REG_EXTENDED) != 0)
        return error_memory(err);
    while (*text) {
        regmatch_t match[2];
        text = read_line(text, &line);
        if (regexec(&expression, buffer_text(&line), COUNT_OF(match), match, 0) == 0)
            buffer_printf(kept, "%.*s\n", (int)match[1].rm_eo, buffer_text(&line));
    }
    regfree(&expression);
    return buffer_check(&line, err);
}

int file_form_apply(const struct file_form *form, struct buffer *content, struct error *err)
{
    if ((form->mark && !contains(content, form->mark)) || content->size < form->magic_size ||
        (form->magic && memcmp(content->data, form->magic, form->magic_size) != 0))
        return 0;
    if (!form->line && !form->stand_in)
        return 1;
    OWNED_BUFFER whole = *content;
    *content = (struct buffer){0};
    if (form->line && keep_lines(form->line, buffer_text(&whole), content, err) < 0)
        return -1;
    buffer_printf(content, "%s", form->stand_in ?: "");
    return buffer_check(content, err) < 0 ? -1 : content->size > 0 || form->stand_in;
}

void file_form_describe(const struct file_form *form, struct buffer *to)
{
    buffer_append(to, form->magic ?: "", form->magic_size);
    buffer_append_item(to, form->mark ?: "");
    buffer_append_item(to, form->line ?: "");
    buffer_append_item(to, form->stand_in ?: "");
}

bool file_form_has_private_key(const struct buffer *content)
{
    return contains(content, "PRIVATE KEY-----");
}

/* Skips a field that starts with its size, in `width` bytes. */
static void skip_field(struct cursor *cursor, size_t width)
{
    uint64_t size = cursor_number(cursor, width);
    cursor->failed |= size > cursor->left;
    if (!cursor->failed) {
        cursor->at += size;
        cursor->left -= size;
    }
}

static bool is_java_trust_store(const struct buffer *content)
{
    static const uint64_t magic_and_version = 0xfeedfeed00000002;
    static const uint64_t trusted_certificate = 2;
    struct cursor cursor = {.at = content->data, .left = content->size};
    if (cursor_number(&cursor, 8) != magic_and_version)
        return false;
    for (uint64_t count = cursor_number(&cursor, 4); count > 0; count--) {
        if (cursor_number(&cursor, 4) != trusted_certificate || cursor.failed)
            return false;
        skip_field(&cursor, 2);    /* the alias */
        cursor_number(&cursor, 8); /* the date */
        skip_field(&cursor, 2);    /* the type of the certificate */
        skip_field(&cursor, 4);
    }
    return !cursor.failed;
}

bool file_form_has_certificates(const struct buffer *content)
{
    return contains(content, "CERTIFICATE-----") || is_java_trust_store(content);
}
