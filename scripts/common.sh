# shellcheck shell=bash
# Defines the functions with which the other scripts install what is missing and build.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() {
    printf '\n== %s\n' "$*"
}

# Installs those of the named Debian or Ubuntu packages that are not there yet.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. You need the likes of: $*" >&2
        return
    fi
    local name absent=() as_root=()
    for name in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) != installed* ]]; then
            absent+=("$name")
        fi
    done
    ((${#absent[@]})) || return 0

    say "Installing ${absent[*]}"
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo here. As root, run: apt-get install ${absent[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${absent[@]}" >/dev/null
}

# Installs the packages that the build needs, and any others that are named.
install_build_packages() {
    install_packages gcc libc6-dev make cmake pkg-config bubblewrap libarchive-dev libjansson-dev \
        libcurl4-openssl-dev libgit2-dev liblzma-dev libmicrohttpd-dev libpcre2-dev \
        libseccomp-dev libsodium-dev libsqlite3-dev libssl-dev libzstd-dev zlib1g-dev python3 \
        python3-pip "$@"
}

# build FOLDER [CMAKE FLAG...]
# In CI a warning is an error. A user's compiler may have other warnings, so there it is not.
build() {
    say "Building in $1"
    cmake -S . -B "$@" -DOUTSEAL_WERROR="$([[ ${CI:-} ]] && echo ON || echo OFF)" \
        --log-level=WARNING >/dev/null
    cmake --build "$1" --parallel "$(nproc)" >/dev/null
}

# install_python_packages VENV PACKAGE...
# Installs with uv, which is much faster than pip. uv ignores pip's settings, so it gets the index.
install_python_packages() {
    local uv=build/clients/uv index
    if [[ ! -x $uv/bin/uv ]]; then
        /usr/bin/python3 -m venv --clear $uv
        $uv/bin/pip install -q uv==0.13.15
    fi
    index=${PIP_INDEX_URL:-$($uv/bin/pip config get global.index-url 2>/dev/null || true)}
    $uv/bin/uv pip install -q --native-tls ${index:+--default-index "$index"} --python "$@"
}

# install_client NAME PACKAGE...
# Installs into build/clients/NAME, from npm if NAME is node and otherwise from PyPI.
install_client() {
    local home=build/clients/$1
    shift
    [[ $(cat "$home/installed" 2>/dev/null) != "$*" ]] || return 0
    say "Installing $*"
    if [[ $home == */node ]]; then
        npm install --silent --no-audit --ignore-scripts --prefix "$home" "$@"
    else
        /usr/bin/python3 -m venv --clear --without-pip "$home"
        install_python_packages "$home" "$@"
    fi
    echo "$*" >"$home/installed"
}

# install_from_conda FOLDER PROGRAM PACKAGE...
# Installs from conda-forge. Without a conda client, the tests that need the program are skipped.
install_from_conda() {
    local client
    [[ ! -x $1/bin/$2 ]] || return 0
    if client=$(command -v micromamba || command -v mamba || command -v conda); then
        say "Installing ${*:3}"
        "$client" create -q -y -p "$PWD/$1" --override-channels -c conda-forge "${@:3}"
    else
        echo "There is no $2, and no micromamba, mamba or conda to install it with." >&2
    fi
}

install_frameworks() {
    install_client frameworks ag2==1.2.1 autogen==0.14.1 autogen-agentchat==0.7.5 \
        autogen-ext==0.7.5 crewai==1.15.44 deepagents==0.7.32 ipython==9.19.1 langchain-tests==1.1.9
}
