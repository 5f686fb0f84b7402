#!/bin/sh
# Puts a MicroPython interpreter at .venv/bin/micropython for the firmware's tests. It needs no root.
set -eu
place="$PWD/.venv/micropython"
if found=$(command -v micropython); then
    :
elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$place" --channel conda-forge micropython
    found="$place/bin/micropython"
elif command -v apt-get >/dev/null; then
    mkdir -p "$place/lists/partial"
    apt="apt-get -qq -o Dir::State::Lists=$place/lists -o Dir::Cache=$place"
    (cd "$place" && $apt update && $apt download micropython && dpkg -x micropython_*.deb . && rm -r lists)
    found="$place/usr/bin/micropython"
elif command -v brew >/dev/null; then
    brew install micropython
    found=$(command -v micropython)
else
    echo "The firmware's tests need MicroPython. Install it, so that micropython is on PATH." >&2
    exit 1
fi
ln -sf "$found" .venv/bin/micropython
