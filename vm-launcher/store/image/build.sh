#!/bin/sh
# Gets an image, and has keyweir-image convert it. keyweir runs this in an empty folder.
#
#   build.sh digest NAME PLAIN                     writes the registry's digest to ./digest
#   build.sh pull CONVERTER NAME PLAIN DIGEST      writes ./made, as do:
#   build.sh local CONVERTER TRANSPORT PATH TAG
#   build.sh engine CONVERTER ENGINE:ID
#   build.sh stream CONVERTER                      with an archive on standard input
#
# PLAIN is empty unless the registry may do without TLS.
set -eu

fail() {
    echo "keyweir: $*" >&2
    exit 1
}

# A registry chooses some of the text in skopeo's messages.
run_skopeo() {
    command -v skopeo >/dev/null || fail "this image needs skopeo; 'keyweir doctor' says how to get it"
    # Not in a file, which a full disk would leave empty.
    { errors=$(skopeo "$@" 2>&1 >&4); } 4>&1 && return
    printf '%s\n' "$errors" | sed -E 's/^time=[^ ]+ level=[a-z]+ msg="(.*)" *$/\1/; s/\\"/"/g; s/^/keyweir: /' |
        tr -c '[:print:]\n' '?' >&2
    exit 1
}

digest_of() {
    echo "sha256:$(sha256sum | cut -d ' ' -f 1)"
}

# convert_layers DIGEST SKOPEO_ARGUMENT... skopeo checks each layer against its digest.
convert_layers() {
    digest=$1
    shift
    run_skopeo --tmpdir "$PWD" --override-os linux --override-arch amd64 copy --remove-signatures \
        "$@" dir:layers >&2
    env -i "$converter" --output made --layers layers \
        --digest "${digest:-$(digest_of <layers/manifest.json)}"
}

pack_folder() {
    # One that root made has a few files for root alone, which a guest can do without.
    find "$1" ! -type l ! -readable -prune -printf './%P\n' >unreadable
    [ ! -s unreadable ] || echo "keyweir: leaving out of the image what you may not read:" \
        "$(head -n 5 unreadable | tr '\n' ' ' | tr -c '[:print:]' '?')" >&2
    tar -c --format=posix --numeric-owner --xattrs --xattrs-include='*' --warning=no-file-ignored \
        --anchored --no-wildcards -X unreadable -C "$1" .
}

# convert_root OPTION COMMAND... The command writes a tar; what follows the tar's end is drained.
convert_root() {
    option=$1
    shift
    # Removing a mark works on a full disk too, where making one might not.
    : >unfinished
    { "$@" && rm unfinished; } | { env -i "$converter" --output made "$option" && cat >/dev/null; }
    [ ! -e unfinished ] || fail "cannot read the whole image"
}

convert_local() {
    transport=$1 path=$2 tag=$3
    if [ -z "$transport" ] && [ -d "$path" ]; then
        [ ! -e "$path/oci-layout" ] || transport=oci:
    elif [ -z "$transport" ]; then
        case $(tar -tf "$path" etc ./etc manifest.json oci-layout 2>/dev/null || true) in
        *etc*) ;;
        *manifest.json*) transport=docker-archive: ;;
        *oci-layout*) transport=oci-archive: ;;
        esac
    fi
    if [ -n "$transport" ]; then
        # By way of a link, since skopeo would take a colon in the path for the start of a tag.
        ln -s "$path" source
        convert_layers "" "${transport}source$tag"
    elif [ ! -d "$path" ]; then
        convert_root --root gzip -dcf "$path"
    elif [ "$(stat -c %u "$path")" = 0 ]; then
        convert_root --root pack_folder "$path"
    else
        convert_root --unowned-root pack_folder "$path"
    fi
}

converter=$2
case $1 in
digest)
    run_skopeo inspect --raw ${3:+--tls-verify=false} "docker://$2" >manifest
    digest_of <manifest >digest
    ;;
pull) convert_layers "$5" --retry-times 2 ${4:+--src-tls-verify=false} "docker://$3@$5" ;;
local) convert_local "$3" "$4" "$5" ;;
engine)
    "${3%:*}" save "${3#*:}" >archive
    convert_layers "$3" docker-archive:archive
    ;;
stream)
    gzip -dcf >archive
    [ -s archive ] || fail "nothing came on standard input"
    convert_local "" "$PWD/archive" ""
    ;;
esac
