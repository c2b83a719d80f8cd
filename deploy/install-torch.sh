#!/bin/sh
# Usage: install-torch.sh PYTHON [DOWNLOAD_DIRECTORY]
# Installs torch for PYTHON, or only downloads its wheel. The CPU build is preferred, because PyPI's build for
# x86 Linux depends on several GB of CUDA libraries.
set -eu
python=$1
download_directory=${2:-}
torch_version=2.16.0

if [ "$download_directory" ]; then
    fetch_package() { "$python" -m pip download --quiet --no-deps --dest "$download_directory" "$@"; }
else
    "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' && exit 0
    fetch_package() { "$python" -m pip install --quiet "$@"; }
fi
fetch_package "torch==$torch_version+cpu" 2>/dev/null && exit 0 # from the index or find-links directory in pip's configuration
fetch_package --retries 1 --timeout 15 --index-url https://download.pytorch.org/whl/cpu "torch==$torch_version" && exit 0
echo "No CPU build of torch $torch_version is available; using the default build." >&2
fetch_package "torch==$torch_version"
