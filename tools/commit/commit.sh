#!/bin/sh
# Prints the source's commit as 12 digits, with "-dirty" if a tracked file differs, or "unknown".
# With --files, it then lists the files that change when the commit does.
set -eu

cd "$(dirname "$0")/../.."
# `git archive` fills this in.
archived='$Format:%H$'

case $archived in
    [0-9a-f]*) printf '%.12s\n' "$archived" && exit ;;
esac
# Without a .git here, git would answer for some folder above.
if ! [ -e .git ] || ! commit=$(git rev-parse --verify --quiet HEAD); then
    echo unknown && exit
fi
changes=$(git --no-optional-locks status --porcelain --untracked-files=no)
printf '%.12s%s\n' "$commit" "${changes:+-dirty}"

[ "${1:-}" = --files ] || exit 0
for name in HEAD logs/HEAD "$(git rev-parse --symbolic-full-name HEAD)"; do
    file=$(git rev-parse --git-path "$name")
    if [ -f "$file" ]; then realpath "$file"; fi
done
