#include "broker/diagnose/doctor.h"

#include <stdarg.h>
#include <stdio.h>

#include "artifacts/git/libgit2.h"
#include "artifacts/tar/libarchive.h"
#include "base/http_client.h"
#include "base/os/disk.h"
#include "broker/cache/workspace.h"
#include "broker/core/lock.h"
#include "broker/grants/environment.h"
#include "broker/grants/mount.h"
#include "broker/host/host_snapshot.h"
#include "broker/policy/policy.h"
#include "broker/run/kept_outbox.h"
#include "broker/run/run.h"

void doctor_report_free(struct doctor_report *checkup)
{
    buffer_free(&checkup->findings);
}

static struct finding *PRINTF_LIKE(4, 5)
    add_finding(struct doctor_report *checkup, const char *name, enum finding_level level,
                const char *format, ...)
{
    struct finding *finding = buffer_extend(&checkup->findings, sizeof *finding) ?: &checkup->spare;
    *finding = (struct finding){.name = name, .level = level};
    va_list args;
    va_start(args, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, args);
    va_end(args);
    checkup->can_run &= level != FINDING_BROKEN;
    return finding;
}

static void examine_store(const struct broker *broker, struct doctor_report *checkup)
{
    struct store *store = broker->store;
    struct error err;
    if (run_check_store(broker, &err) < 0 || mount_search_host_image(store, &err) < 0)
        add_finding(checkup, "store", FINDING_BROKEN, "%s", err.message);
    else
        add_finding(checkup, "store", FINDING_OK, "%s", store_path(store));

    struct disk disk;
    if (disk_require(store_dir(store), 0, &disk, &err) < 0)
        add_finding(checkup, "disk", FINDING_BROKEN, "%s", err.message);
    else
        add_finding(checkup, "disk", FINDING_OK, "%s free; runs end if it falls below %s",
                    units_size(disk.free_bytes).text, units_size(disk.reserve_bytes).text);

    if (stat_cache_trusts(store_dir(store)))
        add_finding(checkup, "changes", FINDING_OK,
                    "found by ctime, so only changed files are read");
    else
        add_finding(checkup, "changes", FINDING_WEAK, "found by reading every file, at every run")
            ->cure = "keep the store on ext4, XFS or Btrfs";
}

static int load_curl(struct error *err)
{
    OWNED_HTTP *http = NULL;
    return http_open(&http, err);
}

static void examine_libraries(int (*load_server)(struct error *err), struct doctor_report *checkup)
{
    const struct {
        const char *name;
        int (*load)(struct error *err);
        enum finding_level without;
        const char *use;
    } libraries[] = {
        {"libarchive", libarchive_load, FINDING_BROKEN, "every run"},
        {"libcurl", load_curl, FINDING_WEAK, "network grants, image pull and --remote"},
        {"libgit2", libgit2_load, FINDING_WEAK, "put and -i of a folder in a git repository"},
        {"libmicrohttpd", load_server, FINDING_WEAK, "serve and the Python client"},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        struct error err;
        if (libraries[i].load(&err) == 0)
            add_finding(checkup, libraries[i].name, FINDING_OK, "for %s", libraries[i].use);
        else
            add_finding(checkup, libraries[i].name, libraries[i].without, "%s, for %s", err.message,
                        libraries[i].use);
    }
}

static void add_kept_finding(const struct broker *broker, const char *id,
                             struct doctor_report *checkup)
{
    struct error err;
    OWNED_KEPT_RECORD record = {0};
    OWNED_FD dir = kept_open(broker, id, &record, &err);
    if (dir < 0)
        add_finding(checkup, "kept", FINDING_WEAK, "%s", err.message);
    else
        add_finding(checkup, "kept", FINDING_WEAK, "%s%s%s, by %s, is not sealed (%s)", id,
                    record.channel[0] ? " on " : "", record.channel, record.caller.text,
                    record.reason)
            ->cure = "'outseal seal ID' finishes a kept outbox, and 'outseal prune' removes it";
}

static void examine_kept(const struct broker *broker, struct doctor_report *checkup)
{
    struct error err;
    OWNED_BUFFER ids = {0};
    if (kept_list(broker, &ids, &err) < 0)
        add_finding(checkup, "kept", FINDING_WEAK, "%s", err.message);
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));)
        add_kept_finding(broker, id, checkup);
}

static void examine_policy(const struct broker *broker, struct policy *policy,
                           struct doctor_report *checkup)
{
    struct error err;
    if (policy_load(broker, policy, &err) < 0)
        add_finding(checkup, "policy", FINDING_BROKEN, "%s", err.message);
    else if (policy_check_image(policy, NULL, &err) < 0)
        add_finding(checkup, "policy", FINDING_OK,
                    POLICY_FILE " is valid, and each run needs an --image that it lists");
    else
        add_finding(checkup, "policy", FINDING_OK, "%s",
                    policy->root ? POLICY_FILE " is valid, and only what it lists can be granted"
                                 : "there is no " POLICY_FILE
                                   ", so this command line can grant anything");
}

static int try_container(const struct broker *broker, const char *id, struct container_plan *plan,
                         struct doctor_report *checkup, struct error *err)
{
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER environment = {0};
    OWNED_FD alive = lock_run(broker, id, err);
    OWNED_WORKSPACE workspace = {0};
    buffer_append_item(&argv, "true");
    environment_add_standard(&environment, &(struct buffer){0}, TRAIT_NO_HOME);
    if (alive < 0 || buffer_check(&argv, err) < 0 || buffer_check(&environment, err) < 0 ||
        workspace_create(&workspace, broker, id, "", err) < 0 ||
        workspace_add_tree(&workspace, STATE_OUTBOX, TREE_WRITABLE, (struct optional_digest){0},
                           err) < 0)
        return -1;

    struct container_spec spec = {.folder = workspace.path.data,
                                  .limits = limits_default(),
                                  .scratch = true,
                                  .cancel_fd = -1};
    OWNED_HOST_SNAPSHOT snapshot = HOST_SNAPSHOT_NONE;
    if (host_snapshot_open(&snapshot, broker->store, &spec, err) < 0)
        return -1;
    if (dir_contains(spec.folder, spec.host_snapshot))
        add_finding(checkup, "host", FINDING_WEAK,
                    "the public files of /etc are copied at every run")
            ->cure =
            "make /var/tmp writable, and remove /var/tmp/outseal-host-UID if it is not yours";
    struct exec_request request = {.argv = &argv,
                                   .environment = &environment,
                                   .timeout_ms = spec.limits.of[LIMIT_TIMEOUT],
                                   .stdin_fd = -1,
                                   .cancel_fd = -1};
    struct container *container;
    struct exec_outcome outcome = {0};
    bool ran = bubblewrap_engine.create(&spec, plan, &container, err) == 0 &&
               bubblewrap_engine.exec(container, &request, &outcome, err) == 0;
    bubblewrap_engine.destroy(container);
    stat_tree_free(&outcome.stat_tree);
    if (!ran)
        return -1;
    if (outcome.status != EXEC_EXITED || outcome.code != 0)
        return error_set(err, ERROR_REFUSED,
                         "'true' fails in a container; its programs must be under /usr or /bin");
    return 0;
}

static void examine_limits(const struct container_plan *plan, struct doctor_report *checkup)
{
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        const char *flag = limit_rules[i].flag;
        const char *how = engine_enforcement_name(plan->enforcement[i]);
        if (plan->enforcement[i] != ENFORCED_SAMPLED)
            add_finding(checkup, flag, FINDING_OK, "%s", how);
        else
            add_finding(checkup, flag, FINDING_WEAK, "%s, so it can overshoot or be evaded", how)
                ->cure =
                "give Outseal a cgroup of its own: run it in a systemd login session, in a unit "
                "with Delegate=yes, or under 'systemd-run --scope -p Delegate=yes'; cgroup v1 "
                "needs root";
    }
}

static void examine_engine(const struct broker *broker, const struct policy *policy,
                           struct doctor_report *checkup)
{
    struct error err;
    struct container_plan plan = {0};
    struct entry_link trial;
    entry_new_id(&trial);
    if (bubblewrap_engine.plan(trial.id, &(struct engine_choice){0}, &plan, &err) < 0 ||
        policy_check_plan(policy, &plan, &err) < 0 ||
        try_container(broker, trial.id, &plan, checkup, &err) < 0) {
        add_finding(checkup, "container", FINDING_BROKEN, "%s", err.message);
    } else {
        uid_t id = geteuid() == 0 ? engine_host_id() : geteuid();
        add_finding(checkup, "container", FINDING_OK, "%s, with seccomp, as the host's uid %u",
                    bubblewrap_engine.name, id);
        examine_limits(&plan, checkup);
    }
    bubblewrap_engine.release(&plan);
}

void doctor_examine(const struct broker *broker, int (*load_server)(struct error *err),
                    struct doctor_report *checkup)
{
    *checkup = (struct doctor_report){.can_run = true};
    OWNED_POLICY policy = {0};
    examine_store(broker, checkup);
    examine_policy(broker, &policy, checkup);
    examine_libraries(load_server, checkup);
    if (!store_is_ours(broker->store))
        return;
    examine_engine(broker, &policy, checkup);
    examine_kept(broker, checkup);
}

const char *doctor_level_name(enum finding_level level)
{
    static const char *const names[] = {"ok", "weak", "broken"};
    return names[level];
}
