# shellcheck shell=bash
# Completion for keyweir. It reads the program's own --help, so it knows every command and option.

# The verbs of a usage line such as "keyweir disk ls | fork NAME NEW".
_keyweir_verbs() {
    sed -nE "1{s/\[[^]]*\]+|\([^)]*\)//g; s/^Usage: keyweir $1//; s/\| $1 /|/g; p}" |
        grep -oE '(^| |\|)[a-z]+\b' | tr -d ' |'
}

_keyweir() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 help word words='' value
    local command=() rest=()

    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("$program" --help 2>/dev/null) || return
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word == -- ]]; then
            [[ $previous == -- ]] && mapfile -t COMPREPLY < <(compgen -c -- "$current")
            return 0
        elif [[ $help == *$'\nCommands:'*$'\n  '"$word "* ]]; then
            command+=("$word")
            help=$("$program" "${command[@]}" --help 2>/dev/null)
        else
            rest+=("$word")
        fi
    done

    value=$(awk -v option="$previous" '$1 == option "," { sub(/-., /, ""); option = $1 }
        $1 == option && /^ +--[^ ]+ [^ ]/ { print $2 }' <<<"$help")
    if [[ $value ]]; then
        [[ $value == [a-z]* ]] && words=${value//|/ }
    elif [[ $current == -* ]]; then
        words=$(sed -nE 's/^ +(-., )?(--[^ ]+).*/\2/p' <<<"$help")
        ((${#command[@]})) || words='--help --version'
    elif [[ $help == *$'\nCommands:'* ]]; then
        words=$(sed -nE '/^Commands:/,/^$/s/^  ([^ ]+).*/\1/p' <<<"$help")
    else
        ((${#rest[@]})) || words=$(_keyweir_verbs "${command[*]}" <<<"$help")
        if [[ ${#rest[@]} == 0 && ${command[*]} =~ ^(diff|apply|fetch|discard)$ ]]; then
            words=$("$program" diff 2>/dev/null | awk 'NR > 1 { print $1 }')
        elif [[ -z $words && ${command[*]} != apply && ${help%%$'\n'*} =~ \ ID( |$) ]]; then
            words=$("$program" ls 2>/dev/null | awk 'NR > 1 { print $1 }')
        fi
    fi
    # Not compgen -W, which would expand what a word holds.
    COMPREPLY=()
    while read -r word; do
        [[ $word && $word == "$current"* ]] && COMPREPLY+=("$word")
    done <<<"${words// /$'\n'}"
    return 0
}

# With no word to offer, the shell offers files.
complete -o default -F _keyweir keyweir
