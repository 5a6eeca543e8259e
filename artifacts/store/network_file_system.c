#include "artifacts/store/network_file_system.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "artifacts/store/store_private.h"

#define ONE_HOST "two hosts would corrupt a store that they share over a network"
#define SHARE_INSTEAD "or share it with 'outseal serve' and --remote"

static bool may_be_shared(const struct statfs *system)
{
    static const uint32_t types[] = {
        NFS_SUPER_MAGIC, SMB_SUPER_MAGIC,  V9FS_MAGIC,        AFS_SUPER_MAGIC,
        AFS_FS_MAGIC,    CODA_SUPER_MAGIC, OCFS2_SUPER_MAGIC, 0xff534d42, /* CIFS */
        0xfe534d42,                                                       /* SMB 2 and 3 */
        0x65735546, /* FUSE, which includes sshfs, GlusterFS and virtiofs */
        0x00c36400, /* CephFS */
        0x01161970, /* GFS2 */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x20030528, /* OrangeFS */
        0xaad7aaea, /* PanFS */
        0x786f4256, /* VirtualBox's shared folders */
        0x7c7c6673, /* Parallels' shared folders */
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)system->f_type == types[i])
            return true;
    return false;
}

/* Clones of one image share a machine id and containers often have none, so the name counts too.
 * The machine id is meant to be confidential, and so is hashed. */
static void identify_host(struct host_claim *claim)
{
    struct utsname names = {0};
    char machine[64];
    char boot[64];
    uname(&names);
    io_read_setting(AT_FDCWD, "/etc/machine-id", machine, sizeof machine);
    io_read_setting(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    struct digest digest = digest_of_text(machine);
    snprintf(claim->text, sizeof claim->text, "%s\n%.32s\n%.36s\n", names.nodename,
             digest_hex(&digest).text, boot);
}

/* Returns 1, or 0 if no host has claimed the store. */
static int read_claim(int store, struct host_claim *claim, struct error *err)
{
    if (io_read_setting(store, HOST_CLAIM_FILE, claim->text, sizeof claim->text) == 0)
        return 1;
    return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read its file " HOST_CLAIM_FILE);
}

static bool differ_only_in_boot(const struct host_claim *ours, const struct host_claim *theirs)
{
    const char *boot = strchr(strchr(ours->text, '\n') + 1, '\n');
    return strncmp(ours->text, theirs->text, (size_t)(boot - ours->text)) == 0;
}

/* Every connection holds a shared lock on the database, which the file server reports. */
static bool database_is_in_use(int store)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    OWNED_FD file = openat(store, STORE_DATABASE, O_RDWR | O_CLOEXEC);
    return file >= 0 && fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static int refuse(const struct host_claim *theirs, struct error *err)
{
    return error_set(err, ERROR_REFUSED,
                     "it belongs to another host, '%.*s', and " ONE_HOST "; give --store a folder "
                     "on a local disk, " SHARE_INSTEAD "; to move it to this host, stop Outseal "
                     "on the other and delete the store's file '" HOST_CLAIM_FILE "'",
                     (int)strcspn(theirs->text, "\n"), theirs->text);
}

/* O_EXCL lets the file server choose between two hosts that race. */
static int write_first_claim(int store, const struct host_claim *claim, struct error *err)
{
    /* A file server that has the store open on its own disk has written no claim. */
    if (faccessat(store, STORE_DATABASE "-shm", F_OK, 0) == 0)
        return error_set(err, ERROR_REFUSED,
                         "another host may have it open, and " ONE_HOST "; stop Outseal on every "
                         "host and delete " STORE_DATABASE "-shm if it remains, " SHARE_INSTEAD);
    OWNED_FD file = openat(store, HOST_CLAIM_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0 && errno == EEXIST) {
        struct host_claim theirs;
        return read_claim(store, &theirs, err) < 0 ? -1 : refuse(&theirs, err);
    }
    if (file >= 0 && io_write(file, claim->text, strlen(claim->text)) == 0 && fsync(file) == 0)
        return 0;
    error_record_errno(err, errno, "cannot write its file " HOST_CLAIM_FILE);
    if (file >= 0)
        unlinkat(store, HOST_CLAIM_FILE, 0);
    return -1;
}

int host_claim_is_needed(int store, struct host_claim *claim, struct error *err)
{
    struct statfs system;
    struct host_claim present;
    if (faccessat(store, ".", W_OK, AT_EACCESS) < 0)
        return 0;
    if (fstatfs(store, &system) < 0)
        return error_errno(err, errno, "cannot tell what file system it is on");
    int claimed = read_claim(store, &present, err);
    if (claimed < 0 || (!claimed && !may_be_shared(&system)))
        return claimed;
    identify_host(claim);
    return strcmp(claim->text, present.text) != 0;
}

int host_claim_take(int store, struct host_claim *claim, struct error *err)
{
    struct host_claim present;
    int needed = host_claim_is_needed(store, claim, err);
    if (needed <= 0)
        return needed;
    int claimed = read_claim(store, &present, err);
    if (claimed <= 0)
        return claimed < 0 ? -1 : write_first_claim(store, claim, err);

    /* Either this host has restarted, or the claim is that of a clone with the same name. */
    if (!differ_only_in_boot(claim, &present) || database_is_in_use(store))
        return refuse(&present, err);
    OWNED_BUFFER text = {0};
    buffer_printf(&text, "%s", claim->text);
    return io_save_file(store, HOST_CLAIM_FILE, &text, err);
}

int host_claim_check(int store, const struct host_claim *claim, struct error *err)
{
    struct host_claim present;
    if (!claim->text[0])
        return 0;
    if (read_claim(store, &present, err) < 0)
        return -1;
    if (strcmp(claim->text, present.text) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "its file '" HOST_CLAIM_FILE "' was deleted or replaced while this process "
                     "had it open, so another host may be using it; start this process again");
}
