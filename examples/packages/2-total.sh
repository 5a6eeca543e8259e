#!/bin/sh
# Adds up the first step's table by section.
set -eu
awk '{ count[$2]++; size[$2] += $3 } END { for (s in count) print s "\t" count[s] "\t" size[s] }' \
    packages.tsv | sort -k3,3nr >sections.tsv
echo "totalled $(wc -l <sections.tsv) sections"
