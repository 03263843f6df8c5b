#!/usr/bin/env bash
# Fetches what the tests need to run a real kubelet. Packages are unpacked and never installed, so no service starts.
# Usage: fetch-node.sh runtime|base|wheels FOLDER
set -euo pipefail
part=$1
folder=$(realpath -m "$2")
draft=$folder/$part.new
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

unpack() {
    # Lists of its own, because the host's may be missing or old, and are not ours to change.
    local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)
    mkdir -p "$scratch/lists/partial" "$scratch/cache"
    "${apt[@]}" update || echo "Some package lists are missing; trying with the rest." >&2
    (cd "$scratch" && "${apt[@]}" download "$@")
    for name in bin sbin lib lib64; do
        mkdir -p "$draft/usr/$name"
        ln -s "usr/$name" "$draft/$name"
    done
    for package in "$scratch"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude=./usr/share -C "$draft"
    done
}

rm -rf "$draft"
mkdir -p "$draft"
case $part in
runtime)
    unpack containerd runc containernetworking-plugins busybox-static
    ;;
base)
    # What stands in for the Dockerfile's base image: the same Python release, on Debian's C library.
    unpack libc6 libgcc-s1 libstdc++6 zlib1g busybox-static
    release=$(sed -n 's/^FROM python:\([0-9.]*\)-slim$/\1/p' deploy/Dockerfile)
    "$CONDA" create --yes --quiet --prefix "$scratch/python" --override-channels --channel conda-forge "python=$release" pip
    mkdir "$draft/usr/local"
    cp -a "$scratch/python/bin" "$scratch/python/lib" "$draft/usr/local"
    ;;
wheels)
    # Poolwatch's dependencies and build tool, so that the image is built with no network.
    python=$(realpath "$folder/base/usr/local/bin/python")
    "$python" - >"$scratch/requirements.txt" <<'PYTHON'
import tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)
print(*project["build-system"]["requires"], *project["project"]["dependencies"], sep="\n")
PYTHON
    "$python" -m pip wheel --quiet --wheel-dir "$draft" --requirement "$scratch/requirements.txt"
    ;;
esac
rm -rf "${folder:?}/$part"
mv "$draft" "$folder/$part"
touch "$folder/$part"
