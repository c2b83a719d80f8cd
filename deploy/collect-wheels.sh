#!/bin/sh
# Downloads everything that install.sh needs on an offline host into a new directory.
# ARCHITECTURE is the host's `uname -m`, such as aarch64; the default is this machine's. The host needs this machine's
# Python version and, for another architecture, glibc 2.28 or later.
set -eu
[ $# = 1 ] || [ $# = 2 ] || { echo "usage: $0 DIRECTORY [ARCHITECTURE]" >&2; exit 2; }
deploy_directory=$(cd "$(dirname "$0")" && pwd)
output_directory=$1
architecture=${2:-$(uname -m)}
python=${PYTHON:-python3}

mkdir "$output_directory" # fails if it exists, so that it holds one version of each package
if [ "$architecture" = "$(uname -m)" ]; then
    sh "$deploy_directory/install-torch.sh" "$python" "$output_directory"
    "$python" -m pip wheel --quiet --wheel-dir "$output_directory" "$output_directory"/torch-*.whl "$deploy_directory/.."
else
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$output_directory" "$deploy_directory/.."
    # Nothing can be compiled for another architecture, so every dependency must have a wheel.
    export PIP_ONLY_BINARY=:all: PIP_PLATFORM="manylinux2014_$architecture"
    for glibc_minor in $(seq 18 28); do PIP_PLATFORM="$PIP_PLATFORM manylinux_2_${glibc_minor}_$architecture"; done
    sh "$deploy_directory/install-torch.sh" "$python" "$output_directory"
    "$python" -m pip download --quiet --dest "$output_directory" "$output_directory"/*.whl
fi
cp -R "$deploy_directory" "$output_directory/deploy"
echo "Copy $output_directory to the host, and run there: sudo sh DIRECTORY/deploy/install.sh --wheels DIRECTORY"
