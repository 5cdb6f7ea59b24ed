#!/usr/bin/env bash
# The GPU kit's run.sh. It installs the kit with no network, once, and runs the benchmark with the
# arguments given. PYTHON names the interpreter to install for.
set -euo pipefail
shopt -s nullglob
kit=$(cd "$(dirname "$0")" && pwd)
home=$kit.installed # beside the kit, which stays small enough to copy
python=${PYTHON:-python3}
source "$kit/settings"

if ! cmp -s "$kit/settings" "$home/settings"; then
    found=$("$python" -c "import sys; print('%d.%d' % sys.version_info[:2])")
    if [[ $found != "$built_for" ]]; then
        echo "This kit is for Python $built_for, but $python is $found. Set PYTHON." >&2
        exit 2
    fi
    "$python" -m venv --clear --without-pip "$home"
    if [[ $borrows ]]; then
        # --system-site-packages would miss the machine's packages if they are in a venv themselves.
        "$python" -P -c "import sys; print(*sys.path, sep='\n')" \
            > "$home/lib/python$built_for/site-packages/machine.pth"
    fi
    # The project is named by its file, so that a copy on the machine cannot stand in for it.
    pip=("$kit"/wheels/pip-*.whl)
    "$home/bin/python" "$pip/pip" --isolated install --quiet --no-compile \
        --no-index --find-links "$kit/wheels" "$kit"/wheels/jaxsim_drive-*.whl "$requirement" >&2
    mkdir "$home/cache"
    tar -xzf "$kit/cache.tar.gz" -C "$home/cache" --no-same-owner
    cp "$kit/settings" "$home"
fi

for map in "$kit"/map/*; do set -- --map "$map" "$@"; done # a later --map wins
export JAXSIM_CACHE_DIR=$home/cache PYTHONPATH=$kit PYTHONUNBUFFERED=1
exec "$home/bin/python" "$kit/benchmarks/speed/accelerator.py" "$@"
