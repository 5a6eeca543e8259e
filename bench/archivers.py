"""Defines the peers that archive a tree, each as shell commands that run in that tree."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from bench.timing import spawn, why_missing

GIT_SETTINGS = "-c gc.auto=0 -c maintenance.auto=false -c user.name=b -c user.email=b@example.org"


@dataclass(frozen=True)
class Archiver:
    """Holds one tool's commands. $REPO is its archive, $N is a version, and $FILE is a path."""

    name: str
    program: str
    save: str
    read: str  # This command prints $FILE as it was saved.
    create: str = ":"  # This command is not timed.
    restore: str = "false"
    variables: str = ""
    shell: tuple[str, ...] = ("sh",)

    @property
    def missing(self) -> str | None:
        return why_missing(self.program)

    def run(
        self, script: str, folder: Path, repo: Path, version: int = 0, file: str = ""
    ) -> tuple[float, bytes]:
        lines = [
            f"cd {shlex.quote(str(folder))}",
            f"REPO={shlex.quote(str(repo))} N={version} FILE={shlex.quote(file)}",
            f"export {self.variables}" if self.variables else "",
            script,
        ]
        return spawn([*self.shell, "-ec", "\n".join(lines)])


def _tar(name: str, hasher: str) -> Archiver:
    return Archiver(
        name,
        hasher.split()[0],
        save=f'tar -cf - . | tee "$REPO" | {hasher}; sync "$REPO"',
        read='tar -xOf "$REPO" "./$FILE"',
        restore='tar -xf "$REPO"',
        shell=("bash", "-o", "pipefail"),
    )


TAR = _tar("tar + sha256sum + sync", "sha256sum")
TAR_OPENSSL = _tar("tar + openssl + sync", "openssl dgst -sha256")
GIT = Archiver(
    "git",
    "git",
    create="git init -q",
    save=f'git add -A; git {GIT_SETTINGS} commit -q -m "$N"',
    read='git cat-file blob "HEAD:$FILE"',
    variables='GIT_DIR="$REPO" GIT_WORK_TREE=. GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null',
)
BORG = Archiver(
    "borg",
    "borg",
    create="borg init --encryption none",
    save='borg create --compression zstd "::v$N" .',
    read='borg extract --stdout "::v$N" "pp:$FILE"',
    variables='BORG_REPO="$REPO"',
)
RESTIC = Archiver(
    "restic",
    "restic",
    create="restic init -q",
    save="restic backup -q .",
    read='restic dump -q latest "/$FILE"',
    restore="restic restore -q latest --target .",
    variables='RESTIC_REPOSITORY="$REPO" RESTIC_PASSWORD=bench',
)
