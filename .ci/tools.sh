# Sourced by the scripts beside it. Installs pinned tools under the user's cache folder.

ci=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}
tools=$cache/cloudfiles-ci

# install_once NAME PINS COMMAND...: has COMMAND fill $tools/NAME, unless it already has with these PINS.
install_once() (
    folder=$tools/$1 pins=$2
    shift 2
    mkdir -p "$tools"
    exec 9>"$folder.lock"
    flock 9
    if [[ ! -f $folder/.pins || $(<"$folder/.pins") != "$pins" ]]; then
        echo "installing into $folder" >&2
        rm -rf "$folder"
        "$@" >&2
        echo "$pins" >"$folder/.pins"
    fi
)

make_venv() {
    python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check -r "$ci/requirements.txt"
}

install_python_tools() {
    install_once venv "$(<"$ci/requirements.txt")" make_venv
}
