/* `keyweir audit verify`. It works on bytes and not on parsed JSON, because the bytes are what
 * is hashed. The lines around a broken link show whether a line was changed, added or removed. */
#include "audit/reading/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "audit/line_format.h"
#include "audit/lines.h"
#include "audit/reading/copy.h"
#include "base/cursor.h"
#include "base/descriptor_path.h"
#include "base/file.h"

#define UTF16_BOM SPAN("\xff\xfe")
#define PREV_FIELD SPAN(",\"prev\":\"")
#define NO_HASH "0000000000000000000000000000000000000000000000000000000000000000"
#define LINE_CHANGED "this line was changed"
#define LINE_ADDED "this line was added, or moved here"
#define LINES_REMOVED "records before this line were removed, or moved elsewhere"

enum {
    HEX_LEN = 2 * SHA256_DIGEST_LENGTH,
    RUN_SIZE = 96,
    PIPE_PIECE_SIZE = 64 << 10,
    PIPED_SIZE_MAX_MIB = 2048,
};

enum seal_status {
    SEAL_UNCHECKED,
    SEAL_TRUSTED,
    SEAL_BY_UNKNOWN_KEY, /* valid, but by a key that is not among the trusted ones */
    SEAL_INVALID,
};

/* What the verification remembers about one line. */
struct line_facts {
    bool exists;
    bool is_record;
    bool is_torn; /* only the start of a record */
    bool is_start;
    bool is_seal;
    bool is_final;
    bool was_resaved; /* with a BOM or CRLF */
    enum seal_status seal_status;
    uint64_t seq;
    char run[RUN_SIZE];
    char prev[HEX_LEN];
    char hash[HEX_LEN];
    struct log_position position; /* just after the line */
};

struct verification {
    struct log_lines lines;
    const char *name;            /* of the log, whose lines may come from another file */
    const struct log_copy *copy; /* in place of `lines`, or NULL */
    const struct copied_record *next_copied;
    const struct trusted_keys *keys;
    struct table missing_runs; /* the runs that the log must hold, and has not shown yet */
    /* A run's last seal covers all lines before it. The other seals are checked only in a second
     * pass, to locate a fault. */
    bool checks_every_seal;
    EVP_MD *sha256;
    EVP_MD_CTX *hasher;
    struct buffer seal_text; /* the line of the current run's latest seal */
    bool has_ended;
    struct line_facts latest_seal;
    struct line_facts unclosed; /* the last line of the first run that is not closed */
    struct line_facts unclosed_seal;
    struct line_facts unknown_key_seal; /* the first seal that closes a run with an unknown key */
    uint64_t records;
    uint64_t runs;
    struct log_verdict *verdict;
};

static void check_free(struct verification *check)
{
    log_lines_close(&check->lines);
    buffer_free(&check->seal_text);
    table_forget(&check->missing_runs);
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

static enum seal_status check_seal(const struct trusted_keys *keys, struct span line)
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
        return SEAL_INVALID;
    for (size_t i = 0; i < keys->count; i++)
        if (memcmp(keys->items[i].public, signer.public, sizeof signer.public) == 0)
            return SEAL_TRUSTED;
    return SEAL_BY_UNKNOWN_KEY;
}

static void read_fields(struct span line, struct line_facts *facts)
{
    struct cursor in = cursor_over(line);
    struct cursor tail = cursor_over(span_after(line, line.len - (PREV_FIELD.len + HEX_LEN + 2)));
    bool has_seq = take_literal(&in, SPAN(RECORD_START_WITH_SEQ)) &&
                   span_to_number(span_split(&in.rest, ','), INT64_MAX, &facts->seq);

    take_field(&in, SPAN("\"time\":\""));
    take_field(&in, SPAN(",\"sandbox\":\""));
    span_to_string(take_field(&in, SPAN(",\"run\":\"")), facts->run, sizeof facts->run);

    struct span event = take_field(&in, SPAN(",\"event\":\""));

    take_literal(&tail, PREV_FIELD);
    cursor_copy(&tail, facts->prev, HEX_LEN);
    facts->is_record = has_seq && !in.failed && take_literal(&tail, SPAN("\"}"));
    /* After a crash, some file systems have zeros where the last writes belong. */
    facts->is_torn = !facts->is_record &&
                     (span_starts_with(line, span_first(SPAN(RECORD_START_WITH_SEQ), line.len)) ||
                      span_starts_with(line, SPAN("\0")));
    facts->was_resaved = span_ends_with(line, SPAN("\r")) || span_starts_with(line, UTF8_BOM) ||
                         span_starts_with(line, UTF16_BOM);
    facts->is_start = facts->is_record && span_is(event, "start");
    facts->is_seal = facts->is_record && span_is(event, "seal");
    facts->is_final = facts->is_seal && span_starts_with(in.rest, SPAN(",\"final\":true"));
}

static struct result next_line(struct verification *check, struct span *line,
                               struct log_position *position, struct error *err)
{
    const struct copied_record *copied = check->next_copied;

    if (check->copy) {
        check->has_ended = !copied;
        check->next_copied = copied ? copied->next : NULL;
        *line = copied ? copied->text : SPAN("");
        *position = copied ? copied->position : *position;
        return RESULT_OK;
    }
    TRY(log_lines_next(&check->lines, line, err));
    *position = check->lines.position;
    if ((check->has_ended = !line->data)) {
        *line = log_lines_rest(&check->lines);
        position->lines_before++;
    }
    return RESULT_OK;
}

/* `facts` is the last item of the window, so facts[-1] is the line before. */
static struct result read_next_facts(struct verification *check, struct line_facts *facts,
                                     struct span *line, struct error *err)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    *facts = (struct line_facts){0};
    if (check->has_ended)
        return RESULT_OK;
    TRY(next_line(check, line, &facts->position, err));
    if (!(facts->exists = line->len || !check->has_ended))
        return RESULT_OK;
    if (!EVP_DigestInit_ex2(check->hasher, check->sha256, NULL) ||
        !EVP_DigestUpdate(check->hasher, line->data, line->len) ||
        !EVP_DigestFinal_ex(check->hasher, digest, NULL))
        return error_no_memory(err);
    to_hex(digest, sizeof digest, facts->hash);
    read_fields(*line, facts);
    /* A copy has its runs in any order, so the link between two runs is not checked. Each run's
     * own seals cover it. */
    if (check->copy && facts->is_start)
        memcpy(facts->prev, facts[-1].hash, HEX_LEN);
    if (facts->is_seal && check->checks_every_seal)
        facts->seal_status = check_seal(check->keys, *line);
    return RESULT_OK;
}

static bool follows(const struct line_facts *line, const struct line_facts *before)
{
    return line->is_record && memcmp(line->prev, before->hash, HEX_LEN) == 0;
}

static bool is_in_sequence(const struct line_facts *line, const struct line_facts *before)
{
    if (line->is_start)
        return line->seq == 1;
    return before->is_record && !before->is_final && line->seq == before->seq + 1 &&
           strcmp(line->run, before->run) == 0;
}

/* `line` is NULL if there is no fault. `text` is NULL for an invalid seal in an unbroken
 * chain. */
struct chain_fault {
    const struct line_facts *line;
    const char *text;
};

/* In this function and the next, `line` points into a window that has two lines before it and
 * one after it. */
static struct chain_fault explain_broken_link(const struct line_facts *line)
{
    static const struct line_facts nothing = {.hash = NO_HASH};
    const struct line_facts *before = line - 1;
    const struct line_facts *after = line + 1;

    if (after->exists && follows(line, after))
        return (struct chain_fault){.line = line, .text = "this line and the next were reordered"};
    if (follows(after, before) || (!after->exists && before->is_final && !line->is_start))
        return (struct chain_fault){.line = line, .text = LINE_ADDED};
    if (before->exists && follows(line, line - 2))
        return (struct chain_fault){.line = before, .text = LINE_ADDED};
    if (after->exists ? !follows(after, line)
                      : line->seal_status == SEAL_INVALID && is_in_sequence(line, before))
        return (struct chain_fault){.line = line, .text = LINE_CHANGED};
    if (line->is_start && before->exists && follows(line, &nothing))
        return (struct chain_fault){.line = line,
                                    .text = "another log was added here; verify each by itself"};
    if (!before->exists || !is_in_sequence(line, before) || line->is_start ||
        before->seal_status == SEAL_TRUSTED || before->seal_status == SEAL_BY_UNKNOWN_KEY)
        return (struct chain_fault){.line = line, .text = LINES_REMOVED};
    return (struct chain_fault){.line = before, .text = LINE_CHANGED};
}

static struct chain_fault find_fault(const struct line_facts *line)
{
    const struct line_facts *before = line - 1;
    const struct line_facts *after = line + 1;
    bool is_confirmed_by_next = !after->exists || follows(after, line);

    if (line->was_resaved)
        return (struct chain_fault){
            .line = line,
            .text =
                "the file was saved with CRLF, a BOM or as UTF-16; verify it as keyweir wrote it"};
    /* A crash can leave a torn line at the end of a run. That is no fault. */
    if (line->is_torn && (after->exists ? after->is_start && is_confirmed_by_next
                                        : line->position.offset == before->position.offset))
        return (struct chain_fault){0};
    if (!line->is_record)
        return (struct chain_fault){
            .line = line,
            .text = (after->exists ? follows(after, before) : before->is_final) ? LINE_ADDED
                                                                                : LINE_CHANGED};
    if (!follows(line, before))
        return explain_broken_link(line);
    if (is_in_sequence(line, before) && line->seal_status != SEAL_INVALID)
        return (struct chain_fault){0};
    if (!is_confirmed_by_next)
        return (struct chain_fault){.line = line,
                                    .text = follows(after, before) ? LINE_ADDED : LINE_CHANGED};
    if (!is_in_sequence(line, before))
        return (struct chain_fault){
            .line = line,
            .text = line->seq > before->seq && !before->is_final ? LINES_REMOVED : LINE_ADDED};
    return (struct chain_fault){.line = line};
}

static void report_fault(struct verification *check, struct chain_fault fault)
{
    struct log_verdict *verdict = check->verdict;
    struct log_position position = fault.line->position;
    struct path file = log_file_at(check->name, position);

    verdict->state = LOG_ALTERED;
    verdict->line = position.lines_before;
    if (fault.text) {
        error_set(&verdict->message, "%s:%llu: altered: %s", file.text,
                  (unsigned long long)verdict->line, fault.text);
        return;
    }
    verdict->line = 1 + (check->latest_seal.position.parts_before == position.parts_before
                             ? check->latest_seal.position.lines_before
                             : 0);
    error_set(&verdict->message,
              "%s:%llu: altered: the seal on line %llu does not hold, so a line from this one to "
              "that was changed",
              file.text, (unsigned long long)verdict->line,
              (unsigned long long)position.lines_before);
}

/* False if the run's last seal is invalid. */
static bool end_run(struct verification *check, const struct line_facts *last)
{
    enum seal_status seal_status = check->seal_text.len
                                       ? check_seal(check->keys, buffer_span(&check->seal_text))
                                       : SEAL_UNCHECKED;

    if (seal_status == SEAL_BY_UNKNOWN_KEY && !check->unknown_key_seal.exists)
        check->unknown_key_seal = check->latest_seal;
    if (!last->is_final && !check->unclosed.exists) {
        check->unclosed = *last;
        check->unclosed_seal = check->seal_text.len ? check->latest_seal : (struct line_facts){0};
    }
    check->seal_text.len = 0;
    return seal_status != SEAL_INVALID && !check->seal_text.failed;
}

static void report_intact(struct verification *check)
{
    CLEANUP(buffer_free) struct buffer detail = {0};
    const struct line_facts *last = &check->unclosed;
    struct log_verdict *verdict = check->verdict;

    if (check->unknown_key_seal.exists) {
        *verdict = (struct log_verdict){.state = LOG_UNKNOWN_KEY};
        error_set(
            &verdict->message,
            "%s:%llu: unknown key: the chain is whole, but this seal was made with another key, "
            "which anyone could have done; if a host of yours wrote it, run 'keyweir audit "
            "key' there, and name the result with --key",
            log_file_at(check->name, check->unknown_key_seal.position).text,
            (unsigned long long)check->unknown_key_seal.position.lines_before);
        return;
    }
    *verdict =
        (struct log_verdict){.state = check->records && !last->exists ? LOG_SEALED : LOG_OPEN};
    if (verdict->state == LOG_SEALED) {
        error_set(&verdict->message, "%s: whole and sealed: %llu records of %llu run%s",
                  check->name, (unsigned long long)check->records, (unsigned long long)check->runs,
                  check->runs == 1 ? "" : "s");
        return;
    }
    if (!last->exists) {
        error_set(&verdict->message, "%s: not closed: the file is empty", check->name);
        return;
    }
    if (check->unclosed_seal.exists)
        buffer_printf(&detail, "its last seal is on line %llu",
                      (unsigned long long)check->unclosed_seal.position.lines_before);
    error_set(&verdict->message,
              "%s: whole so far, but not closed: a run ends on line %llu%s, and %s. It is still "
              "running, or was killed, or its end was cut off",
              log_file_at(check->name, last->position).text,
              (unsigned long long)last->position.lines_before,
              last->is_torn ? ", which is torn" : "",
              detail.len ? buffer_text(&detail) : "no seal vouches for it");
}

static void report_missing_run(void *run, void *context)
{
    struct verification *check = context;

    check->verdict->state = LOG_ALTERED;
    error_set(&check->verdict->message, "%s: altered: the run %s was written here, and is gone",
              check->name, (char *)run);
}

static struct result check_chain(struct verification *check, struct error *err)
{
    struct line_facts window[4] = {[2].hash = NO_HASH};
    struct line_facts *line = &window[2];
    CLEANUP(buffer_free) struct buffer seal = {0};
    struct span text = {0};

    if (!(check->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL)) ||
        !(check->hasher = EVP_MD_CTX_new()))
        return error_no_memory(err);
    TRY(read_next_facts(check, &window[3], &text, err));
    while (window[3].exists) {
        memmove(window, window + 1, 3 * sizeof *window);
        seal.len = 0;
        buffer_add(&seal, line->is_seal ? text : SPAN(""));
        TRY(read_next_facts(check, &window[3], &text, err));

        struct chain_fault fault = find_fault(line);

        if (!fault.line && line->is_seal) {
            check->seal_text.len = 0;
            check->seal_text.failed |= seal.failed;
            buffer_add(&check->seal_text, buffer_span(&seal));
            check->latest_seal = *line;
        }
        if (!fault.line && (!window[3].exists || window[3].is_start || line->is_final) &&
            !end_run(check, line))
            fault =
                (struct chain_fault){.line = line, .text = "this run's last seal does not hold"};
        if (fault.line) {
            report_fault(check, fault);
            return RESULT_OK;
        }
        check->records += line->is_record;
        check->runs += line->is_start;
        if (line->is_start)
            table_remove(&check->missing_runs, span_of(line->run));
    }
    report_intact(check);
    table_each(&check->missing_runs, report_missing_run, check);
    return RESULT_OK;
}

/* In `setup`, only the fields that say what to verify are set. */
static struct result verify_lines(const struct verification *setup, const char *const *runs,
                                  struct error *err)
{
    for (int pass = 1; pass <= 2; pass++) {
        CLEANUP(check_free) struct verification check = *setup;

        check.checks_every_seal = pass == 2;
        check.next_copied = check.copy ? check.copy->first : NULL;
        TEXTS_FOREACH (run, runs)
            if (result_failed(table_put(&check.missing_runs, span_of(run), (char *)run)))
                return error_no_memory(err);
        TRY(check_chain(&check, err));
        if (check.verdict->state != LOG_ALTERED)
            break;
    }
    return RESULT_OK;
}

/* Copies a pipe into memory, because verification may need several passes. */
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
                                const struct trusted_keys *keys, struct log_verdict *verdict,
                                struct error *err)
{
    CLEANUP(log_copy_free) struct log_copy copy = {0};
    struct verification setup = {
        .lines = {.log = log}, .name = log, .keys = keys, .verdict = verdict};
    AUTO_CLOSE int kept = -1;
    struct stat status;
    struct descriptor_path file;

    if (stat(log, &status) == 0 && !S_ISREG(status.st_mode)) {
        TRY(keep_in_memory(log, &kept, err));
        file = descriptor_path_of(kept);
        setup.lines.log = file.text;
    }
    TRY(verify_lines(&setup, runs, err));
    /* A file that a run is known to have written must be exact. Any other file may be a copy. */
    if (verdict->state != LOG_ALTERED || runs)
        return RESULT_OK;
    TRY(log_copy_read(setup.lines.log, log, &copy, err));
    if (!copy.is_copy)
        return RESULT_OK;
    setup.copy = &copy;
    TRY(verify_lines(&setup, NULL, err));
    verdict->is_copy = true;
    error_set(&verdict->message,
              "%s (read as a copy: %llu other lines and %llu repeats are left out)",
              verdict->message.text, (unsigned long long)copy.other_lines,
              (unsigned long long)copy.repeats);
    return RESULT_OK;
}

struct result logs_verify(const struct log_sources *sources, const struct trusted_keys *keys,
                          void (*on_verdict)(const char *log, const struct log_verdict *verdict,
                                             void *context),
                          void *context, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **files = NULL;

    for (size_t i = 0; i < sources->count; i++)
        texts_add(&arena, &files, log_file_of(&sources->items[i], &arena));
    TEXTS_FOREACH (log, logs_files(sources, &arena)) {
        struct log_verdict verdict = {.state = LOG_ALTERED};
        const char **runs = NULL;

        for (size_t i = 0; files && !arena.failed && i < sources->count; i++) {
            const char *run =
                strcmp(files[i], log) == 0 ? log_expected_run(&sources->items[i], &arena) : NULL;

            if (run)
                texts_add(&arena, &runs, run);
        }
        TRY(arena.failed ? error_no_memory(err) : verify_one(log, runs, keys, &verdict, err));
        on_verdict(log, &verdict, context);
    }
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}
