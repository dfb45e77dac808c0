# Turns one command's --help into a man page. write.sh sets name, summary, version and date.

function roff(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

/^Usage: / { synopsis = substr($0, length("Usage: ") + 1); next }
/^(Commands|Options|Example):$/ { list = toupper(substr($0, 1, length - 1)); next }
/^$/ { list = ""; about = about == "" || about ~ /\.PP\n$/ ? about : about ".PP\n"; next }

list == "COMMANDS" {
    items[list] = items[list] ".TP\n.BR " roff(name "-" $1) " (1)\n"
    sub(/^ *[^ ]+ +/, "")
    items[list] = items[list] roff($0) "\n"
    next
}

list == "EXAMPLE" { sub(/^ +/, ""); items[list] = items[list] roff($0) "\n"; next }

# One space leads to the name of a value, and more of them to the text.
list == "OPTIONS" {
    match($0, /^ *(-., )?--[^ ]+/)
    flags = substr($0, 1, RLENGTH)
    rest = substr($0, RLENGTH + 1)
    value = match(rest, /^ [^ ]+/) ? substr(rest, 2, RLENGTH - 1) : ""
    sub(/^ +/, "", flags)
    sub(/^ [^ ]* */, "", rest)
    items[list] = items[list] ".TP\n\\fB" roff(flags) "\\fR \\fI" roff(value) "\\fR\n" roff(rest) "\n"
    next
}

{ about = about roff($0) "\n" }

END {
    sub(/\.PP\n$/, "", about)
    printf ".TH %s 1 %s \"%s\" \"User Commands\"\n.ad l\n.nh\n", toupper(name), date, version
    printf ".SH NAME\n%s \\- %s\n", name, summary
    printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n%s", roff(synopsis), about
    if ("COMMANDS" in items)
        printf ".SH COMMANDS\n%s", items["COMMANDS"]
    if ("OPTIONS" in items)
        printf ".SH OPTIONS\n%s", items["OPTIONS"]
    if ("EXAMPLE" in items)
        printf ".SH EXAMPLES\n.nf\n%s.fi\n", items["EXAMPLE"]
    if (name != "keyweir")
        print ".SH SEE ALSO\n.BR keyweir (1)"
}
