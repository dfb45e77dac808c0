# Completion for keyweir. It reads the program's own --help, so it knows every command and option.

function __keyweir_help
    set -l words (commandline -opc)
    set -l command $words[1]
    set -l help ($command --help)
    contains -- -- $words; and return
    for word in $words[2..-1]
        if string match -qr -- '^  '(string escape --style=regex -- $word)' ' $help
            set -a command $word
            set help ($command --help)
        end
    end
    printf '%s\n' $help
end

function __keyweir_commands
    __keyweir_help | string replace -rf '^  ([a-z]+) +' '$1\t'
end

function __keyweir_options
    __keyweir_help | string replace -rf '^ +(?:-., )?(--\S+) \S* +' '$1\t'
end

complete -c keyweir -n '__keyweir_commands >/dev/null' -f -a '(__keyweir_commands)'
complete -c keyweir -n 'string match -q -- "-*" (commandline -ct)' -a '(__keyweir_options)'
