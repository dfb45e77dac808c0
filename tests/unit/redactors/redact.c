/* What a sandbox gets to see of dotenv files, tools' settings, git's settings and key files. */
#include "vm-launcher/inspect/redact/redact.h"
#include "policy/files/dotenv.h"
#include "tests/unit/unit.h"

#define REAL "real-value-of-acme"
#define PLACEHOLDER "sk-Placeholder0123456789AbCdEfGh"
#define TOKEN "ghp_Zq8Lm3Vx7Rt2Yw9Kp4Nb6Hc1Jd5Fs0Ga8Ue3"
#define PEM "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA==\n-----END PRIVATE KEY-----"
#define CERTIFICATE "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n-----END CERTIFICATE-----\n"

static enum file_verdict judge(const char *path, enum content_kind content, struct span bytes,
                               struct buffer *out)
{
    const struct declared_secret secret = {.variables = (const char *[]){"ACME", NULL},
                                           .placeholder = PLACEHOLDER,
                                           .fingerprint = fingerprint_of(SPAN(REAL))};

    return redact_file(&(struct inspected_file){.path = path, .content = content, .bytes = bytes},
                       &secret, out);
}

static enum file_verdict verdict_of(const char *path, enum content_kind content, struct span bytes)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    return judge(path, content, bytes, &out);
}

static void assert_stays(enum content_kind content, const char *text)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    enum file_verdict verdict = judge("/file", content, span_of(text), &out);

    assert_span(buffer_span(&out), text);
    assert_int_equal(verdict, FILE_AS_IS);
}

/* A redacted copy has nothing more to lose. */
static void assert_becomes(enum content_kind content, const char *text, const char *expected)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    enum file_verdict verdict = judge("/file", content, span_of(text), &out);

    assert_span(buffer_span(&out), expected);
    assert_int_equal(verdict, FILE_REDACTED);
    assert_stays(content, expected);
}

static void assert_each_becomes(enum content_kind content, const char *const (*rows)[2],
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_becomes(content, rows[i][0], rows[i][1]);
}

TEST(a_dotenv_file_loses_its_keys_and_nothing_else)
{
    static const char *const rows[][2] = {
        {"PORT=80\nDB_PASSWORD=hunter2\nHOST=a", "PORT=80\nDB_PASSWORD=\nHOST=a"},
        {"\xef\xbb\xbf"
         "A_TOKEN=abc\r\nB=1\r\n",
         "\xef\xbb\xbf"
         "A_TOKEN=\r\nB=1\r\n"},
        {"B=1\rA_TOKEN=a b\rC=2", "B=1\rA_TOKEN=\rC=2"},
        {"  export A_KEY = 'a b' # why\n", "  export A_KEY = '' # why\n"},
        {"A_KEY=\"a\\\"b\nc\"\nB=1\n", "A_KEY=\"\"\nB=1\n"},
        {"A_KEY=`a\nc`\nB_KEY=\"\"\"\na\n\"\"\"\n", "A_KEY=``\nB_KEY=\"\"\"\"\"\"\n"},
        {"A_KEY=a\\\nb\nB=1\n", "A_KEY=\nB=1\n"},
        {"A_KEY=a#b c # why\n", "A_KEY= # why\n"},
        {"A_KEY=\"abc\nB=1\n", "A_KEY=\nB=1\n"},
        {"A_KEY: abc\n", "A_KEY: \n"},
        {"A='x\nB_SECRET=abc\nC=y'\n", "A='x\nB_SECRET=\nC=y'\n"},
        {"A_PASSWORD=$ecret1\nB_KEY=${C:-abc}\n", "A_PASSWORD=\nB_KEY=\n"},
        {"SIGNER=\"" PEM "\"\nB=1\n", "SIGNER=\"\"\nB=1\n"},
        {"SIGNER=" PEM "\nB=1\n", "SIGNER=\nB=1\n"},
        {"A=-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA==\nB=1\n", "A=\nB=1\n"},
        {"DB_PASSWORD2=a\nSTRIPE_KEY_2=b\nOAUTH2=c\nKEY2_FILE=d",
         "DB_PASSWORD2=\nSTRIPE_KEY_2=\nOAUTH2=c\nKEY2_FILE=d"},
        {"MNEMONIC=\"a b\"\nSEED_PHRASE=a b\nWALLET_SEED=a\nSEED=42",
         "MNEMONIC=\"\"\nSEED_PHRASE=\nWALLET_SEED=\nSEED=42"},
        {"HASH_SALT=abc\nBCRYPT_SALT=10\nROCK=basalt", "HASH_SALT=\nBCRYPT_SALT=10\nROCK=basalt"},
        {"A_KEY\u00a0=\u00a0x y\nexport\u00a0B_KEY=x y", "A_KEY\u00a0=\u00a0\nexport\u00a0B_KEY="},
        {"A=https://a.example/v2/x7Kq-2mZr_9bVt4LwN8pY\n", "A=https://a.example/v2/\n"},
        {"A='wss://a.example/v3/9aa3d95b3bc440fa88ea12eaa4456161/?a=b'",
         "A='wss://a.example/v3/?a=b'"},
        {"A_KEY=a\nA=https://a.example/72f988bf-86f1-41af-91ab-2d7cd011db47",
         "A_KEY=\nA=https://a.example/72f988bf-86f1-41af-91ab-2d7cd011db47"},
        {"A_KEY=a\nA=https://a.example/v1/GetCustomerAccountDetails",
         "A_KEY=\nA=https://a.example/v1/GetCustomerAccountDetails"},
        {"GH=" TOKEN "\n", "GH=\n"},
        {"SALT=K7gNU3sdo+OL0wNhqoVWhr3g6s1xYv72ol/pe/Unols=\n", "SALT=\n"},
        {"# OLD_KEY=my old phrase\n#was " TOKEN " once\n", "# OLD_KEY=\n#was  once\n"},
        {"# A_KEY=\"abc\n# def\"\nB=1", "# A_KEY=\"\"\nB=1"},
        {"B=1 # old password: hunter2\n", "B=1 # old password: \n"},
        {"SA='{\"id\": 1, \"client_secret\": \"a b\"}'",
         "SA='{\"id\": 1, \"client_secret\": \"\"}'"},
        {"SLACK_WEBHOOK_URL=https://hooks.example/a/b\n", "SLACK_WEBHOOK_URL=\n"},
        {"SENTRY_DSN=https://0123456789abcdef0123456789abcdef@a.example/1", "SENTRY_DSN="},
    };

    assert_each_becomes(CONTENT_DOTENV, rows, COUNT_OF(rows));
}

TEST(a_url_loses_only_its_password)
{
    static const char *const rows[][2] = {
        {"DATABASE_URL=postgres://app:pw@db:5432/x?a=b",
         "DATABASE_URL=postgres://app:@db:5432/x?a=b"},
        {"DB_DSN=\"mysql://app:p@s/w@db/x\"", "DB_DSN=\"mysql://app:@db/x\""},
        {"A=redis://:pw@a,redis://:p/w@b", "A=redis://:@a,redis://:@b"},
        {"A=jdbc:mysql://db/x?user=a&password=pw&ssl=1",
         "A=jdbc:mysql://db/x?user=a&password=&ssl=1"},
        {"A=app:pw@tcp(db:3306)/x", "A=app:@tcp(db:3306)/x"},
        {"A=https://" TOKEN "@a.example/x", "A=https://a.example/x"},
        {"A=https://a.example/x?api_key=abc&b=1", "A=https://a.example/x?api_key=&b=1"},
    };

    assert_each_becomes(CONTENT_DOTENV, rows, COUNT_OF(rows));
}

TEST(a_declared_secret_becomes_its_placeholder)
{
    static const char *const rows[][2] = {
        {"ACME='another value'\n", "ACME='" PLACEHOLDER "'\n"},
        {"A=" REAL "\nB_KEY=" REAL, "A=" PLACEHOLDER "\nB_KEY=" PLACEHOLDER},
        {"A=x://u:" REAL "@h # " REAL, "A=x://u:" PLACEHOLDER "@h # " PLACEHOLDER},
        {"AUTH=Bearer " REAL, "AUTH=Bearer " PLACEHOLDER},
        {"A_KEY=other," REAL, "A_KEY=" PLACEHOLDER},
        {"# ACME=an-older-one\n", "# ACME=\n"},
    };

    assert_each_becomes(CONTENT_DOTENV, rows, COUNT_OF(rows));
}

TEST(what_an_app_needs_to_start_stays)
{
    assert_stays(CONTENT_DOTENV, "# Get an API key: https://a.example/keys\n"
                                 "# Secret: used to sign cookies\n"
                                 "A_KEY=\nB_TOKEN=${C}\nC_KEY=\"$D_E\"\n"
                                 "export D_TOKEN=$(pass show d)\n"
                                 "DATABASE_URL=postgres://app@localhost:5432/x\n"
                                 "DB=postgres://app:${DB_PASSWORD}@db/x\n"
                                 "REGISTRY=http://localhost:4873/@scope\n"
                                 "ACCESS_TOKEN_EXPIRE_MINUTES=30\nMAX_TOKENS=4096\n"
                                 "TLS_KEY=./tls/server.key\nUSE_AUTH=true\n"
                                 "COMMIT=8f00615989e9bb90e3efd5958940ff559ed0bfbe\n"
                                 "DATA=/Users/JaneDoe/Projects/MyApp2/UploadedFiles\n"
                                 "CA=\"" CERTIFICATE "\"\n");
}

TEST(what_cannot_be_redacted_is_hidden)
{
    assert_int_equal(verdict_of("/a", CONTENT_DOTENV, SPAN("A\0=\0b\0")), FILE_HIDDEN);
    assert_int_equal(verdict_of("/a", CONTENT_GIT_CONFIG, SPAN("\xff\xfe\x31\x32")), FILE_HIDDEN);
    assert_int_equal(verdict_of("/a", CONTENT_SETTINGS, SPAN("password = <<E\nabc\nE\n")),
                     FILE_HIDDEN);
    assert_int_equal(verdict_of("/a", CONTENT_SETTINGS, SPAN("secrets = {\n a = 1\n}")),
                     FILE_HIDDEN);
    assert_int_equal(verdict_of("/a", CONTENT_CREDENTIALS, SPAN("a")), FILE_HIDDEN);
    assert_int_equal(verdict_of("/a", CONTENT_CREDENTIALS, SPAN("")), FILE_AS_IS);
}

TEST(tools_settings_lose_their_keys)
{
    static const char *const rows[][2] = {
        {"//a.example/:_authToken=abc\n//b/:_authToken=${T}\nfund=false\n",
         "//a.example/:_authToken=\n//b/:_authToken=${T}\nfund=false\n"},
        {"//a.example/:_authToken=" REAL, "//a.example/:_authToken=" PLACEHOLDER},
        {"npmScopes:\n  a:\n    npmAuthToken: \"abc\"\n",
         "npmScopes:\n  a:\n    npmAuthToken: \"\"\n"},
        {"\"//a.example/:_authToken\" \"abc\"\n", "\"//a.example/:_authToken\" \"\"\n"},
        {"[global]\nindex-url = https://a:b@c/\n", "[global]\nindex-url = https://a:@c/\n"},
        {"db_password = \"a\"\nsecrets = [\"a\"]\nn = 1",
         "db_password = \"\"\nsecrets = []\nn = 1"},
        {"-u me:pw\nheader = \"Authorization: Basic YTpi\"\n", "-u \nheader = \"\"\n"},
        {"BUNDLE_GEMS__A__COM: \"me:pw\"\n", "BUNDLE_GEMS__A__COM: \"\"\n"},
        {"signing.password:abc\n", "signing.password:\n"},
    };

    assert_each_becomes(CONTENT_SETTINGS, rows, COUNT_OF(rows));
}

TEST(gits_settings_lose_their_tokens)
{
    static const char *const rows[][2] = {
        {"[remote \"o\"]\n\turl = https://me:pw@a/b\n", "[remote \"o\"]\n\turl = https://a/b\n"},
        {"[remote \"o\"] url = https://me:p\\\nw@a/b", "[remote \"o\"] url = https://a/b"},
        {"[remote \"o\"]\nurl = https://me:" REAL "@a/b",
         "[remote \"o\"]\nurl = https://me:" PLACEHOLDER "@a/b"},
        {"[url \"https://" TOKEN ":x-oauth-basic@a/\"]\ninsteadOf = https://me:pw@b/\n",
         "[url \"https://a/\"]\ninsteadOf = https://b/\n"},
        {"[http]\r\n\textraHeader = \"AUTHORIZATION: basic YTpi\" ; why\r\n",
         "[http]\r\n\t ; why\r\n"},
        {"[http]\nextraheader = Authorization: Bearer " REAL,
         "[http]\nextraheader = Authorization: Bearer " PLACEHOLDER},
        {"[sendemail]\nsmtpPass = a\n[github]\ntoken = a\n", "[sendemail]\n\n[github]\n\n"},
        {"[credential]\nhelper = \"!f() { echo password=pw; }; f\"",
         "[credential]\nhelper = \"!f() { echo password=; }; f\""},
        {"[a]\n# url = https://me:pw@a/b\n; token = a\n", "[a]\n# url = https://a/b\n; token = \n"},
    };

    assert_each_becomes(CONTENT_GIT_CONFIG, rows, COUNT_OF(rows));
    assert_stays(
        CONTENT_GIT_CONFIG,
        "[user]\n\tsigningKey = ABCDEF0123456789\n[core]\n\taskPass = /bin/ask\n\tbare\n"
        "[remote \"o\"]\n\turl = ssh://git@a.example:22/b\n\tpushurl = git@a.example:b\n"
        "[branch \"sk-1234-fix-the-token\"]\n\tmerge = refs/heads/sk-1234-fix-the-token\n");
}

TEST(private_keys_are_hidden_and_public_ones_stay)
{
    static const char *const private[][2] = {
        {"/a.pem", CERTIFICATE PEM},
        {"/a_ed25519", "-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl\n"},
        {"/a.ppk", "PuTTY-User-Key-File-3: ssh-ed25519\n"},
        {"/a.asc", "-----BEGIN PGP PRIVATE KEY BLOCK-----\n"},
        {"/service-account.json", "{\"private_key\": \"abc\"}"},
        {"/a.key", "0123456789abcdef0123456789abcdef\n"},
        {"/api_key", "0123456789abcdef0123456789abcdef\n"},
        {"/a.pem", "\x30\x05\x02\x01\x01\x04\x01"},
        {"/a.asc", "a note with " REAL},
    };
    static const char *const public[][2] = {
        {"/a.pem", CERTIFICATE},
        {"/a.key", "-----BEGIN PUBLIC KEY-----\nMCow\n-----END PUBLIC KEY-----\n"},
        {"/a.key", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me\n"},
        {"/a.asc", "-----BEGIN PGP PUBLIC KEY BLOCK-----\n"},
        {"/generate-key", "#!/bin/sh\nopenssl genpkey\n"},
        {"/foreign_key.json", "{\"key\": \"id\"}"},
    };

    for (size_t i = 0; i < COUNT_OF(private); i++)
        if (verdict_of(private[i][0], CONTENT_MAYBE_KEY, span_of(private[i][1])) != FILE_HIDDEN)
            fail_msg("shown: %s", private[i][1]);
    for (size_t i = 0; i < COUNT_OF(public); i++)
        if (verdict_of(public[i][0], CONTENT_MAYBE_KEY, span_of(public[i][1])) != FILE_AS_IS)
            fail_msg("hidden: %s", public[i][1]);
}

TEST(a_variable_is_read_as_a_program_gets_it)
{
    static const char *const rows[][2] = {
        {"A=one\n# A=two\nAB=three", "one"},
        {"A=one\r\nexport A = two # why\r\n", "two"},
        {"B='\nA=one\n'\nA=\"a\\\"b\\\\c#\"", "a\"b\\c#"},
        {"\xef\xbb\xbf"
         "A='a\\b$c'",
         "a\\b$c"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        CLEANUP(buffer_free) struct buffer value = {0};
        struct dotenv_entry entry;

        assert_true(dotenv_find(span_of(rows[i][0]), "A", &entry));
        dotenv_add_value(&value, &entry);
        assert_span(buffer_span(&value), rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dotenv_file_loses_its_keys_and_nothing_else),
        cmocka_unit_test(a_url_loses_only_its_password),
        cmocka_unit_test(a_declared_secret_becomes_its_placeholder),
        cmocka_unit_test(what_an_app_needs_to_start_stays),
        cmocka_unit_test(what_cannot_be_redacted_is_hidden),
        cmocka_unit_test(tools_settings_lose_their_keys),
        cmocka_unit_test(gits_settings_lose_their_tokens),
        cmocka_unit_test(private_keys_are_hidden_and_public_ones_stay),
        cmocka_unit_test(a_variable_is_read_as_a_program_gets_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
