/* Works on bytes, since those are what is hashed. A fault is told from the lines around it. */
#include "audit/reading/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "audit/lines.h"
#include "audit/reading/copy.h"
#include "base/cursor.h"
#include "base/file.h"

#define OUR_START SPAN("{\"v\":1,\"seq\":")
#define PREV_FIELD SPAN(",\"prev\":\"")
#define NO_HASH "0000000000000000000000000000000000000000000000000000000000000000"
#define CHANGED "this line was changed"
#define ADDED "this line was added, or moved here"
#define REMOVED "records before this line were removed, or moved elsewhere"

enum {
    HEX_LEN = 2 * SHA256_DIGEST_LENGTH,
    RUN_SIZE = 96,
    PIPE_PIECE_SIZE = 64 << 10,
    PIPED_SIZE_MAX_MIB = 2048,
};

enum signing {
    UNCHECKED,
    SIGNED,
    FOREIGN, /* sound, but by a key that we were not given */
    FORGED,
};

/* All that is kept of a line. */
struct mark {
    bool exists;
    bool is_record;
    bool is_torn; /* the start of one */
    bool is_start;
    bool is_seal;
    bool is_final;
    bool was_resaved; /* with a BOM or CRLF */
    enum signing signing;
    uint64_t seq;
    char run[RUN_SIZE];
    char prev[HEX_LEN];
    char hash[HEX_LEN];
    struct log_position place; /* after it */
};

struct check {
    struct log_lines lines;
    const char *name;            /* of the log, whose lines may come from another file */
    const struct log_copy *copy; /* in place of `lines`, or NULL */
    const struct copied_record *next_copied;
    const struct trusted_keys *keys;
    struct table unseen; /* the runs that it must hold */
    /* A run's last seal vouches for all before it, so the others are checked only to place a fault.
     */
    bool is_thorough;
    EVP_MD *sha256;
    EVP_MD_CTX *hasher;
    struct buffer last_seal;
    bool has_ended;
    struct mark sealed;   /* the latest seal */
    struct mark unclosed; /* the last line of the first run that is not closed */
    struct mark unclosed_seal;
    struct mark foreign; /* the first seal that closes a run with an unknown key */
    uint64_t records;
    uint64_t runs;
    struct verdict_on_log *verdict;
};

static void check_free(struct check *check)
{
    log_lines_close(&check->lines);
    buffer_free(&check->last_seal);
    table_forget(&check->unseen);
    EVP_MD_CTX_free(check->hasher);
    EVP_MD_free(check->sha256);
}

const char *log_state_text(enum log_state state)
{
    static const char *const texts[] = {[LOG_SEALED] = "sealed",
                                        [LOG_OPEN] = "open",
                                        [LOG_UNKNOWN_KEY] = "unknown key",
                                        [LOG_ALTERED] = "altered"};

    return texts[state];
}

static void to_hex(const uint8_t *bytes, size_t len, char *hex)
{
    for (size_t i = 0; i < 2 * len; i++)
        hex[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
}

static bool take_literal(struct cursor *in, struct span literal)
{
    if (!span_equal(cursor_take(in, literal.len), literal))
        cursor_fail(in);
    return !in->failed;
}

static struct span take_field(struct cursor *in, struct span opening)
{
    return take_literal(in, opening) ? span_split(&in->rest, '"') : SPAN("");
}

static bool from_hex(struct span digits, uint8_t *bytes, size_t len)
{
    char hex[2 * SEAL_SIGNATURE_SIZE + 1];

    return digits.len == 2 * len && span_to_string(digits, hex, sizeof hex) &&
           strspn(hex, "0123456789abcdef") == digits.len &&
           OPENSSL_hexstr2buf_ex(bytes, len, NULL, hex, 0);
}

static enum signing check_seal(const struct trusted_keys *keys, struct span line)
{
    const char *found = span_find(line, SPAN(SEAL_KEY_FIELD));
    struct cursor in = cursor_over(
        found ? span_after(line, (size_t)(found - line.data) + strlen(SEAL_KEY_FIELD)) : SPAN(""));
    struct span key = cursor_take(&in, 2 * SEAL_KEY_SIZE);
    struct span digits = take_literal(&in, SPAN(SEAL_SIGNATURE_FIELD))
                             ? cursor_take(&in, 2 * SEAL_SIGNATURE_SIZE)
                             : SPAN("");
    uint8_t signature[SEAL_SIGNATURE_SIZE];
    struct seal_key signer = {0};

    if (in.failed || !from_hex(key, signer.public, sizeof signer.public) ||
        !from_hex(digits, signature, sizeof signature) ||
        !seal_is_signed(&signer, span_first(line, (size_t)(digits.data - line.data)), in.rest,
                        signature))
        return FORGED;
    for (size_t i = 0; i < keys->count; i++)
        if (memcmp(keys->items[i].public, signer.public, sizeof signer.public) == 0)
            return SIGNED;
    return FOREIGN;
}

static void read_fields(struct span line, struct mark *mark)
{
    struct cursor in = cursor_over(line);
    struct cursor tail = cursor_over(span_after(line, line.len - (PREV_FIELD.len + HEX_LEN + 2)));
    bool has_seq = take_literal(&in, OUR_START) &&
                   span_to_number(span_split(&in.rest, ','), INT64_MAX, &mark->seq);

    take_field(&in, SPAN("\"time\":\""));
    take_field(&in, SPAN(",\"sandbox\":\""));
    span_to_string(take_field(&in, SPAN(",\"run\":\"")), mark->run, sizeof mark->run);

    struct span event = take_field(&in, SPAN(",\"event\":\""));

    take_literal(&tail, PREV_FIELD);
    cursor_copy(&tail, mark->prev, HEX_LEN);
    mark->is_record = has_seq && !in.failed && take_literal(&tail, SPAN("\"}"));
    /* After a crash, some file systems have zeros where the last writes belong. */
    mark->is_torn = !mark->is_record && (span_starts_with(line, span_first(OUR_START, line.len)) ||
                                         span_starts_with(line, SPAN("\0")));
    mark->was_resaved = span_ends_with(line, SPAN("\r")) ||
                        span_starts_with(line, SPAN("\xef\xbb\xbf")) ||
                        span_starts_with(line, SPAN("\xff\xfe"));
    mark->is_start = mark->is_record && span_is(event, "start");
    mark->is_seal = mark->is_record && span_is(event, "seal");
    mark->is_final = mark->is_seal && span_starts_with(in.rest, SPAN(",\"final\":true"));
}

static struct result next_line(struct check *check, struct span *line, struct log_position *place,
                               struct error *err)
{
    const struct copied_record *copied = check->next_copied;

    if (check->copy) {
        check->has_ended = !copied;
        check->next_copied = copied ? copied->next : NULL;
        *line = copied ? copied->text : SPAN("");
        *place = copied ? copied->place : *place;
        return RESULT_OK;
    }
    TRY(log_lines_next(&check->lines, line, err));
    *place = check->lines.position;
    if ((check->has_ended = !line->data)) {
        *line = log_lines_rest(&check->lines);
        place->lines_before++;
    }
    return RESULT_OK;
}

/* `mark` is the last in a row. */
static struct result read_mark(struct check *check, struct mark *mark, struct span *line,
                               struct error *err)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    *mark = (struct mark){0};
    if (check->has_ended)
        return RESULT_OK;
    TRY(next_line(check, line, &mark->place, err));
    if (!(mark->exists = line->len || !check->has_ended))
        return RESULT_OK;
    if (!EVP_DigestInit_ex2(check->hasher, check->sha256, NULL) ||
        !EVP_DigestUpdate(check->hasher, line->data, line->len) ||
        !EVP_DigestFinal_ex(check->hasher, digest, NULL))
        return error_no_memory(err);
    to_hex(digest, sizeof digest, mark->hash);
    read_fields(*line, mark);
    /* A copy has its runs in any order, and each stands by its own seals. */
    if (check->copy && mark->is_start)
        memcpy(mark->prev, mark[-1].hash, HEX_LEN);
    if (mark->is_seal && check->is_thorough)
        mark->signing = check_seal(check->keys, *line);
    return RESULT_OK;
}

static bool follows(const struct mark *line, const struct mark *before)
{
    return line->is_record && memcmp(line->prev, before->hash, HEX_LEN) == 0;
}

static bool is_in_sequence(const struct mark *line, const struct mark *before)
{
    if (line->is_start)
        return line->seq == 1;
    return before->is_record && !before->is_final && line->seq == before->seq + 1 &&
           strcmp(line->run, before->run) == 0;
}

/* Where a fault lies, and what it is. */
struct fault {
    const struct mark *line;
    const char *text;
};

/* Each of these takes `line` within a row of marks: two before it, and one after. */
static struct fault explain_broken_link(const struct mark *line)
{
    static const struct mark nothing = {.hash = NO_HASH};
    const struct mark *before = line - 1;
    const struct mark *after = line + 1;

    if (after->exists && follows(line, after))
        return (struct fault){line, "this line and the next were reordered"};
    if (follows(after, before) || (!after->exists && before->is_final && !line->is_start))
        return (struct fault){line, ADDED};
    if (before->exists && follows(line, line - 2))
        return (struct fault){before, ADDED};
    if (after->exists ? !follows(after, line)
                      : line->signing == FORGED && is_in_sequence(line, before))
        return (struct fault){line, CHANGED};
    if (line->is_start && before->exists && follows(line, &nothing))
        return (struct fault){line, "another log was added here; verify each by itself"};
    if (!before->exists || !is_in_sequence(line, before) || line->is_start ||
        before->signing == SIGNED || before->signing == FOREIGN)
        return (struct fault){line, REMOVED};
    return (struct fault){before, CHANGED};
}

static struct fault find_fault(const struct mark *line)
{
    const struct mark *before = line - 1;
    const struct mark *after = line + 1;
    bool is_vouched_for = !after->exists || follows(after, line);

    if (line->was_resaved)
        return (struct fault){
            line,
            "the file was saved with CRLF, a BOM or as UTF-16; verify it as keyweir wrote it"};
    /* What a crash leaves. */
    if (line->is_torn && (after->exists ? after->is_start && is_vouched_for
                                        : line->place.offset == before->place.offset))
        return (struct fault){0};
    if (!line->is_record)
        return (struct fault){
            line, (after->exists ? follows(after, before) : before->is_final) ? ADDED : CHANGED};
    if (!follows(line, before))
        return explain_broken_link(line);
    if (is_in_sequence(line, before) && line->signing != FORGED)
        return (struct fault){0};
    if (!is_vouched_for)
        return (struct fault){line, follows(after, before) ? ADDED : CHANGED};
    if (!is_in_sequence(line, before))
        return (struct fault){line, line->seq > before->seq && !before->is_final ? REMOVED : ADDED};
    return (struct fault){line, NULL};
}

static void condemn(struct check *check, struct fault fault)
{
    struct verdict_on_log *verdict = check->verdict;
    struct log_position place = fault.line->place;
    struct path file = log_file_at(check->name, place);

    verdict->state = LOG_ALTERED;
    verdict->line = place.lines_before;
    if (fault.text) {
        error_set(&verdict->words, "%s:%llu: altered: %s", file.text,
                  (unsigned long long)verdict->line, fault.text);
        return;
    }
    verdict->line = 1 + (check->sealed.place.parts_before == place.parts_before
                             ? check->sealed.place.lines_before
                             : 0);
    error_set(&verdict->words,
              "%s:%llu: altered: the seal on line %llu does not hold, so a line from this one to "
              "that was changed",
              file.text, (unsigned long long)verdict->line, (unsigned long long)place.lines_before);
}

/* False if its last seal does not hold. */
static bool end_run(struct check *check, const struct mark *last)
{
    enum signing signing =
        check->last_seal.len ? check_seal(check->keys, buffer_span(&check->last_seal)) : UNCHECKED;

    if (signing == FOREIGN && !check->foreign.exists)
        check->foreign = check->sealed;
    if (!last->is_final && !check->unclosed.exists) {
        check->unclosed = *last;
        check->unclosed_seal = check->last_seal.len ? check->sealed : (struct mark){0};
    }
    check->last_seal.len = 0;
    return signing != FORGED && !check->last_seal.failed;
}

static void approve(struct check *check)
{
    CLEANUP(buffer_free) struct buffer detail = {0};
    const struct mark *last = &check->unclosed;
    struct verdict_on_log *verdict = check->verdict;

    if (check->foreign.exists) {
        *verdict = (struct verdict_on_log){LOG_UNKNOWN_KEY};
        error_set(
            &verdict->words,
            "%s:%llu: unknown key: the chain is whole, but this seal was made with another key, "
            "which anyone could have done; if a host of yours wrote it, run 'keyweir audit "
            "key' there, and name the result with --key",
            log_file_at(check->name, check->foreign.place).text,
            (unsigned long long)check->foreign.place.lines_before);
        return;
    }
    *verdict = (struct verdict_on_log){check->records && !last->exists ? LOG_SEALED : LOG_OPEN};
    if (verdict->state == LOG_SEALED) {
        error_set(&verdict->words, "%s: whole and sealed: %llu records of %llu run%s", check->name,
                  (unsigned long long)check->records, (unsigned long long)check->runs,
                  check->runs == 1 ? "" : "s");
        return;
    }
    if (!last->exists) {
        error_set(&verdict->words, "%s: not closed: the file is empty", check->name);
        return;
    }
    if (check->unclosed_seal.exists)
        buffer_printf(&detail, "its last seal is on line %llu",
                      (unsigned long long)check->unclosed_seal.place.lines_before);
    error_set(&verdict->words,
              "%s: whole so far, but not closed: a run ends on line %llu%s, and %s. It is still "
              "running, or was killed, or its end was cut off",
              log_file_at(check->name, last->place).text,
              (unsigned long long)last->place.lines_before, last->is_torn ? ", which is torn" : "",
              detail.len ? buffer_text(&detail) : "no seal vouches for it");
}

static void miss_run(void *run, void *context)
{
    struct check *check = context;

    check->verdict->state = LOG_ALTERED;
    error_set(&check->verdict->words, "%s: altered: the run %s was written here, and is gone",
              check->name, (char *)run);
}

static struct result walk(struct check *check, struct error *err)
{
    struct mark row[4] = {[2].hash = NO_HASH};
    struct mark *line = &row[2];
    CLEANUP(buffer_free) struct buffer seal = {0};
    struct span text = {0};

    if (!(check->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL)) ||
        !(check->hasher = EVP_MD_CTX_new()))
        return error_no_memory(err);
    TRY(read_mark(check, &row[3], &text, err));
    while (row[3].exists) {
        memmove(row, row + 1, 3 * sizeof *row);
        seal.len = 0;
        buffer_add(&seal, line->is_seal ? text : SPAN(""));
        TRY(read_mark(check, &row[3], &text, err));

        struct fault fault = find_fault(line);

        if (!fault.line && line->is_seal) {
            check->last_seal.len = 0;
            check->last_seal.failed |= seal.failed;
            buffer_add(&check->last_seal, buffer_span(&seal));
            check->sealed = *line;
        }
        if (!fault.line && (!row[3].exists || row[3].is_start || line->is_final) &&
            !end_run(check, line))
            fault = (struct fault){line, "this run's last seal does not hold"};
        if (fault.line) {
            condemn(check, fault);
            return RESULT_OK;
        }
        check->records += line->is_record;
        check->runs += line->is_start;
        if (line->is_start)
            table_remove(&check->unseen, span_of(line->run));
    }
    approve(check);
    table_each(&check->unseen, miss_run, check);
    return RESULT_OK;
}

/* `setup` has the fields of a check that say what to check. */
static struct result judge(const struct check *setup, const char *const *runs, struct error *err)
{
    for (int is_thorough = 0; is_thorough <= 1; is_thorough++) {
        CLEANUP(check_free) struct check check = *setup;

        check.is_thorough = is_thorough;
        check.next_copied = check.copy ? check.copy->first : NULL;
        TEXTS_FOREACH (run, runs)
            if (result_failed(table_put(&check.unseen, span_of(run), (char *)run)))
                return error_no_memory(err);
        TRY(walk(&check, err));
        if (check.verdict->state != LOG_ALTERED)
            break;
    }
    return RESULT_OK;
}

/* So that a pipe can be read more than once. */
static struct result keep_in_memory(const char *log, int *kept, struct error *err)
{
    AUTO_CLOSE int pipe = open(log, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    char bytes[PIPE_PIECE_SIZE];
    uint64_t size = 0;
    ssize_t len = -1;

    if (pipe >= 0 && (*kept = memfd_create("log", MFD_CLOEXEC)) >= 0)
        while ((len = TEMP_FAILURE_RETRY(read(pipe, bytes, sizeof bytes))) > 0 &&
               !result_failed(fd_write_all(*kept, span_bytes(bytes, (size_t)len))))
            if ((size += (size_t)len) > (uint64_t)PIPED_SIZE_MAX_MIB << 20)
                return error_usage(err, "%s gives more than %d MiB; save it, and verify the file",
                                   log, PIPED_SIZE_MAX_MIB);
    return len == 0 ? RESULT_OK : error_errno(err, "cannot read %s", log);
}

static struct result verify_one(const char *log, const char *const *runs,
                                const struct trusted_keys *keys, struct verdict_on_log *verdict,
                                struct error *err)
{
    CLEANUP(log_copy_free) struct log_copy copy = {0};
    struct check setup = {.lines = {log}, .name = log, .keys = keys, .verdict = verdict};
    AUTO_CLOSE int kept = -1;
    struct stat status;
    struct path file;

    if (stat(log, &status) == 0 && !S_ISREG(status.st_mode)) {
        TRY(keep_in_memory(log, &kept, err));
        TRY(path_format(&file, err, "/proc/self/fd/%d", kept));
        setup.lines.log = file.text;
    }
    TRY(judge(&setup, runs, err));
    /* Where a run is known to have written, there must be the very bytes that it wrote. */
    if (verdict->state != LOG_ALTERED || runs)
        return RESULT_OK;
    TRY(log_copy_read(setup.lines.log, log, &copy, err));
    if (!copy.is_copy)
        return RESULT_OK;
    setup.copy = &copy;
    TRY(judge(&setup, NULL, err));
    verdict->is_copy = true;
    error_set(&verdict->words,
              "%s (read as a copy: %llu other lines and %llu repeats are left out)",
              verdict->words.text, (unsigned long long)copy.other_lines,
              (unsigned long long)copy.repeats);
    return RESULT_OK;
}

struct result logs_verify(const struct log_sources *sources, const struct trusted_keys *keys,
                          void (*judged)(const char *log, const struct verdict_on_log *verdict,
                                         void *context),
                          void *context, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **files = NULL;

    for (size_t i = 0; i < sources->count; i++)
        texts_add(&arena, &files, log_file_of(&sources->items[i], &arena));
    TEXTS_FOREACH (log, logs_files(sources, &arena)) {
        struct verdict_on_log verdict = {.state = LOG_ALTERED};
        const char **runs = NULL;

        for (size_t i = 0; files && !arena.failed && i < sources->count; i++) {
            const char *run =
                strcmp(files[i], log) == 0 ? log_expected_run(&sources->items[i], &arena) : NULL;

            if (run)
                texts_add(&arena, &runs, run);
        }
        TRY(arena.failed ? error_no_memory(err) : verify_one(log, runs, keys, &verdict, err));
        judged(log, &verdict, context);
    }
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}
