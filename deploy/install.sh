#!/bin/sh
# Installs or upgrades Streamer as a systemd service. It keeps the config and the state.
set -eu
umask 022
deploy_directory=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
source=$deploy_directory/.. wheels='' root=''

usage="usage: $0 [--wheels DIRECTORY | SOURCE] [--root DIRECTORY]
  SOURCE    a checkout, a wheel or a git+ URL; default: this checkout
  --wheels  install without a network, from the output of collect-wheels.sh
  --root    install under this directory, without changing users or services
Set PYTHON to choose the interpreter."
exit_with_error() { echo "$*" >&2; exit 2; }

while [ $# -gt 0 ]; do
    case $1 in
    --wheels) wheels=${2:?--wheels needs a directory}; shift ;;
    --root) root=$(realpath -m "${2:?--root needs a directory}"); shift ;;
    -h | --help) echo "$usage"; exit ;;
    -*) exit_with_error "$usage" ;;
    *) source=$1 ;;
    esac
    shift
done

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 15))' || exit_with_error "Streamer needs Python 3.15 or later; set PYTHON."
if [ "$wheels" ]; then
    set -- "$wheels"/streamer-*.whl
    [ $# = 1 ] && [ -f "$1" ] || exit_with_error "$wheels must hold exactly one streamer wheel; make it with collect-wheels.sh."
    source=$1
fi
if [ -z "$root" ]; then
    [ "$(id -u)" = 0 ] || exit_with_error "Run this as root."
    case $("$python" -c 'import sys; print(sys.base_prefix)') in
    /home/* | /root/*) exit_with_error "ProtectHome hides this Python from the service; set PYTHON to one under /usr or /opt." ;;
    esac
fi

if [ -d "$source" ]; then # pip builds in place, and would leave root-owned files in the checkout
    build_directory=$(mktemp -d)
    trap 'rm -rf "$build_directory"' EXIT
    cp -R "$source/pyproject.toml" "$source/README.md" "$source/streamer" "$build_directory"
    source=$build_directory
fi

venv=$root/opt/streamer
[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv" || exit_with_error "Python's venv module is needed: apt install python3-venv"
if [ "$wheels" ]; then
    set -- --no-index --find-links "$wheels"
else
    set --
    sh "$deploy_directory/install-torch.sh" "$venv/bin/python"
fi
"$venv/bin/pip" install --quiet --no-cache-dir "$@" "$source"
# Without --force-reinstall, pip skips a new build whose version equals the installed one.
"$venv/bin/pip" install --quiet --no-cache-dir --force-reinstall --no-deps "$@" "$source"

for unit in streamer.service streamer-weather.service streamer-weather.timer; do
    install -D -m 644 "$deploy_directory/$unit" "$root/etc/systemd/system/$unit"
done
mkdir -p "$root/usr/local/bin" "$root/etc/streamer" "$root/var/lib/streamer"
sed "s|^root=\$|root='$root'|" "$deploy_directory/streamer.sh" >"$root/usr/local/bin/streamer"
chmod 755 "$root/usr/local/bin/streamer"
chmod 2750 "$root/etc/streamer" # setgid: new key files inherit the service's group
chmod 750 "$root/var/lib/streamer"
[ -d "$root/etc/credstore" ] || mkdir -m 700 "$root/etc/credstore"

if [ -z "$root" ]; then
    id streamer >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/streamer --shell /usr/sbin/nologin streamer
    chgrp streamer /etc/streamer
    chown streamer: /var/lib/streamer
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl try-restart streamer
    fi
fi

echo "Installed $("$venv/bin/streamer" --version)."
[ -e "$root/etc/streamer/config.toml" ] || echo "Next, as root:
  cd $root/etc/streamer
  streamer discover --host BROKER > config.toml
  streamer check
  systemctl enable --now streamer"
