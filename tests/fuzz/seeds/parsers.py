"""What keyweir-parse reads: git indexes, shell scripts and settings. Also its own replies."""
import struct


def field(name, value):
    """Of a name-value list; see base/nvlist.h."""
    return name.encode() + b"\0" + struct.pack(">I", len(value)) + value


def index(*names):
    """In version 2, with SHA-1."""
    entries = (struct.pack(">24xI32xH", 0o100755, len(name)) + name for name in names)
    padded = (entry + bytes(8 - len(entry) % 8) for entry in entries)
    return b"DIRC" + struct.pack(">II", 2, len(names)) + b"".join(padded)


NAMES = [b"README", b"hooks/pre-commit", b"hooks/pre-push", b"hooks/../up", b"hooksmith/a"]
INDEXES = [
    b"I" + index(*NAMES),
    b"I" + index(b"hooks/" + 2100 * b"a"),
    *(b"N" + bytes([choice]) + b"\n".join(NAMES) for choice in range(6)),
    b"R" + b"".join(field("name", name + b"\0") for name in NAMES),
]

SCRIPTS = [
    "export A_TOKEN=abcdefgh12345\n%EXPOSED_TOKEN='abcdefgh12345'; PATH=$PATH:~/bin\n",
    'A_KEY="-----BEGIN PRIVATE KEY-----\n%abc\n-----END PRIVATE KEY-----"\n',
    "A_SECRET=\\\nabcdefgh12345 B=${A_TOKEN:-abcdefgh12345}\n",
    "set -gx A_TOKEN abcdefgh12345\nsetenv B_KEY abcdefgh1\nSETUVAR A_TOKEN:abcdefgh12345\n",
    "curl -H 'Authorization: Bearer abcdefgh1' --token=abcdefgh12345678 https://a:b@c.example\n",
    "echo ghp_abcdefgh12345678abcdefgh # . a.sh\n",
    'if [ -f ~/a.sh ]; then . ~/$NAME.sh; fi\nD=~; source "${UNSET:-$D}"/{a,b}.sh\n',
    "for f in *.sh token; do . $f; done\nfor f (b.sh) source ${f}\n",
    'A_TOKEN="$(cat ~/token)"\nB_KEY=`cat a.sh`\nset -x C_KEY (cat b.sh)\n',
]
SCRIPT_REPLY = b"".join(
    [
        field("sourced", b"/home/a/.aliases\0"),
        field("key_file", b"/home/a/token\0"),
        field("text", b"true\n"),
        field("had_keys", struct.pack(">Q", 1)),
    ]
)
SCRIPT_WORDS = ["%", "\\\n", "${", ":-", "$(<", "://", "set ", "source ", "_TOKEN=", "-----"]

KEY_VALUE, NPMRC, XML = "\0\1\2"
SETTINGS = [
    KEY_VALUE + "[a]\r\nindex-url = https://a:b@c.example/\r\n~password: 'abc'\nuser = me",
    NPMRC + "//a.example/:_authToken=${NPM_TOKEN}\n_auth=abc\n~stray\nalways-auth=true\n",
    XML + "<server><username>a</username>~<password>${env.A}</password></server>",
    XML + "<httpHeaders><value>a</value></httpHeaders><url>https://a:b@c.example</url>",
    XML + "<!-- a --><passphrase><![CDATA[a<~>b]]></passphrase>",
]
SETTINGS_WORDS = ["~", "${", ": ", "://", "<![CDATA[", "]]>", "</", "httpHeaders", "token"]

DOTENV, TOOL, GIT, KEY = "\0\1\2\3"
ARMOUR = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA==\n-----END PRIVATE KEY-----"
COVERED = [
    DOTENV + "export ACME='a\nb' # c\r\n~# A_KEY=\"a\n# b\"\nU=x://a:b/c@d?token=e&f=${G}",
    DOTENV + f'A="{ARMOUR}"\nB=\'{{"secret": "a"}}~\'\nC=a:b@tcp(c)\nD_KEY=$(e) \\\n',
    TOOL + '//a/:_authToken=a\n~"b:_auth" "c"\n-u a:b\nsecret = [1]\nkey = """\na"""',
    GIT + '[url "https://a:b@c/"] insteadOf = d\\\ne ; f\n~[http]\nextraHeader = "a\\"b"\n',
    KEY + "-----BEGIN CERTIFICATE-----\n~",
]
COVERED_WORDS = ["~", "://", "${", "$(", "@tcp(", "export ", "token", *ARMOUR.split("\n")]

AGENT_FILES = [
    'Lhttps://a.example/b\n"resolved": "git+ssh://git@a.example:22/b/c.git#d"\n',
    'G[remote "a"]\n\turl = git@a.example:b/c.git\n\turl = "https://a:b@c.example:443/d/" ; e\n',
    'J{"a": {"b": 1, "c": ["--token", "~",],}, /* d */ "env": {"A_KEY": "{env:B}"}} // e',
    'Ta = "~" # b\nc = [\n\'d\', {e_env = "F_G"}]\n[hooks.h]\ni = """\n[j]"""\n[k]\n',
    f"MUse ~ at https://a:b@c.example.\n{ARMOUR}",
]
AGENT_WORDS = ["~", "://", "git+", "ssh", ".git", '"""', "/*", "{env:", "[remote ", "url="]

FUZZERS = {
    "agent_files": (AGENT_FILES, AGENT_WORDS),
    "git_index": (INDEXES, ["hooks/", "/../", "/./", "DIRC", "name\0"]),
    "redactors": (COVERED, COVERED_WORDS),
    "script": ([*("S" + script for script in SCRIPTS), b"R" + SCRIPT_REPLY], SCRIPT_WORDS),
    "settings": (SETTINGS, SETTINGS_WORDS),
}
