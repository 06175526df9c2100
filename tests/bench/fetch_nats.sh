#!/bin/sh
# Usage: fetch_nats.sh FOLDER. Unpacks Debian 13's nats-server there: Debian 12's cannot sync every message.
set -eu
destination=$(realpath "$1")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > sources.list
set -- -qq -o APT::Sandbox::User=root -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" \
    -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
apt-get "$@" update
apt-get "$@" download nats-server/trixie
dpkg-deb --extract nats-server_*.deb root
cp root/usr/*bin/nats-server "$destination"
