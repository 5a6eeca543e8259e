"""Keeps PostgreSQL running in a session under writes, and opens forks that were taken meanwhile."""

from pathlib import Path

from harness import need
from live_session import sessions_of

SERVER = "pg_ctl -s -w -D db -l /tmp/log -o '-k /tmp' start"

# Every transaction of pgbench adds the same amount to these four sums.
AGREE = """SELECT count(DISTINCT total), (SELECT count(*) FROM pgbench_history) FROM (
    SELECT sum(abalance) FROM pgbench_accounts UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
    UNION ALL SELECT sum(bbalance) FROM pgbench_branches
    UNION ALL SELECT sum(delta) FROM pgbench_history) AS sums (total)"""


def test_a_fork_of_postgresql_under_writes_is_a_valid_database(limited):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    need(programs, "postgresql")
    settings = ["-e", f"PATH={programs[-1]}:/usr/bin:/bin", "-e", "PGHOST=/tmp"]
    settings += ["-e", "PGDATABASE=postgres", "--timeout=5m"]
    with sessions_of(limited) as start:
        session = start(*settings)
        session.sh(f"initdb -N -k -D db; {SERVER}; pgbench -q -i; pgbench -n -c 2 -T 240 &")
        wait = "until [ $(psql -Atc 'SELECT count(*) FROM pgbench_history') -gt {} ]; do :; done"
        for number in range(3):
            run = session.sh(wait.format(100 + 500 * number) + "; psql -c CHECKPOINT &")
            assert run["pause"] == ("signals" if limited.sampled else "freezer")
            limited.call("fork", "c", f"fork{number}")
        assert session.sh("pgrep -c pgbench")["stdout"] == "1\n"
        session.stop()

    # The pid in the old server's lock file may be that of another process in the new container.
    check = f"rm db/postmaster.pid; {SERVER}; pg_amcheck --install-missing --heapallindexed"
    for number, channel in enumerate(["fork0", "fork1", "fork2"]):
        run = limited.sh(f'{check}; psql -Atc "{AGREE}"', *settings, channel=channel)
        different_sums, transactions = map(int, run["stdout"].split("|"))
        assert different_sums == 1 and transactions > 100 + 500 * number
    limited.call("verify", "c")
