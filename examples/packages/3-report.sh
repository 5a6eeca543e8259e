#!/bin/sh
# Writes the report from what the two steps before it left in the outbox.
set -eu
exec >report.txt
awk '{ size += $3 } END { printf "Installed: %d packages, %.0f MiB\n", NR, size / 1024 }' packages.tsv
printf '\nLargest sections\n'
awk 'NR <= 5 { printf "  %-32s %6.0f MiB in %d\n", $1, $3 / 1024, $2 }' sections.tsv
printf '\nLargest packages\n'
sort -k3,3nr packages.tsv | awk 'NR <= 5 { printf "  %-32s %6.0f MiB\n", $1, $3 / 1024 }'
