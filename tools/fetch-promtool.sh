#!/usr/bin/env bash
# Takes promtool out of Debian's package. Installing that package would start a Prometheus server.
# Usage: fetch-promtool.sh FILE
set -euo pipefail
target=$(realpath -m "$1")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
mkdir -p lists/partial cache "$(dirname "$target")"
apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" -o Acquire::Retries=3 update || echo "Trying with the package lists that came." >&2
# It has had a package of its own since Debian 13.
"${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" -o Acquire::Retries=3 download prometheus
dpkg-deb --extract ./*.deb unpacked
install unpacked/usr/bin/promtool "$target"
