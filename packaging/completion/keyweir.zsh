#compdef keyweir
# Completion for keyweir. It reads the program's own --help, so it knows every command and option.
setopt localoptions extendedglob
local -a command=(${~words[1]}) before=(${words[2,CURRENT-1]}) help items
local word

(( ${before[(Ie)--]} )) && { _files; return }
help=(${(f)"$($command --help)"})
for word in $before; do
    [[ -n ${(M)help:#  $word *} ]] || continue
    command+=($word)
    help=(${(f)"$($command --help)"})
done

if [[ $PREFIX == -* ]]; then
    items=(${${(M)help:# ##(-?, |)--*}/(#b) ##(-?, |)(--[^ ]##) [^ ]# ##/$match[2]:})
else
    items=(${${(M)help:#  [a-z]*}/(#b)  ([a-z]##) ##/$match[1]:})
fi
if (( $#items )); then
    _describe keyweir items
else
    _files
fi
