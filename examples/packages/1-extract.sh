#!/bin/sh
# Reads dpkg's database from the inbox, and writes each installed package's name, section and KiB.
set -eu
awk -F ': ' '
    function finish() {
        if (installed) print name "\t" section "\t" size
        installed = size = 0; section = "unknown"
    }
    BEGIN { finish() }
    $1 == "Package" { name = $2 }
    $1 == "Status" { installed = $2 ~ / installed$/ }
    $1 == "Section" { section = $2 }
    $1 == "Installed-Size" { size = $2 }
    $0 == "" { finish() }
    END { finish() }
' /inbox/status >packages.tsv
echo "found $(wc -l <packages.tsv) packages"
