#!/bin/sh
# Installs the Debian packages that the tests use. Without root, names what is missing and goes on:
# the tests that need it then skip, or fail under CI=true.
set -eu

wanted="postgresql bubblewrap chromium gcc libc6-dev make git curl openssl golang-go golang-google-cloud-dev"
# These often come from elsewhere, and Debian's would clash with them.
command -v javac >/dev/null || wanted="$wanted default-jdk-headless"
command -v node >/dev/null || wanted="$wanted nodejs"
command -v cargo >/dev/null || [ -x "$HOME/.cargo/bin/cargo" ] || wanted="$wanted cargo"

if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system; tests skip unless you install the like of: $wanted"
    exit 0
fi
missing=""
for package in $wanted; do
    status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "Some tests will skip. For them, root must run: apt-get install$missing"
    exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
