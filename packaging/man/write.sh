#!/bin/sh
# Writes a man page for each command from its own --help, so that the two cannot differ.
#
#   write.sh PROGRAM FOLDER
set -eu
program=$1 folder=$2 here=$(dirname "$0")
version=$("$program" --version)
date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)

# page SUMMARY [WORD...] writes the page of `keyweir WORD...`, and those of the commands below it.
page() {
    summary=$1
    shift
    name=$(echo keyweir "$@" | tr ' ' -)
    help=$("$program" "$@" --help </dev/null)
    printf '%s\n' "$help" |
        awk -f "$here/page.awk" name="$name" summary="$summary" version="$version" date="$date" \
            >"$folder/$name.1"
    printf '%s\n' "$help" | sed -n '/^Commands:$/,/^$/s/^  //p' | while read -r word summary; do
        page "$summary" "$@" "$word"
    done
}

rm -rf "$folder"
mkdir -p "$folder"
page "sandboxes that reach only the hosts you list, with keys that they never see"
cat "$here/overview.man" >>"$folder/keyweir.1"
