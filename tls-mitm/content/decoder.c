/* One interface over zlib, Brotli and Zstandard, with a limit against decompression bombs. */
#include "tls-mitm/content/decoder.h"

#include <brotli/decode.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "base/queue.h"
#include "base/texts.h"

enum {
    ZLIB_OR_GZIP = MAX_WBITS + 32,
    ZSTD_WINDOW_LOG_MAX = 23, /* 8 MiB, the most that HTTP allows (RFC 9659) */
    ZSTD_FIRST_READ = 5,      /* enough bytes to learn the length of a frame's header */
    GZIP_FIRST_BYTE = 0x1f,
    /* The decoded size may be GROWTH_ALLOWANCE, plus GROWTH_FACTOR for each input byte. The highest
     * ratio that gzip can reach is 1,032. */
    GROWTH_ALLOWANCE = 1 << 30,
    GROWTH_FACTOR = 2000,
};

struct content_decoder {
    z_stream zlib;
    bool uses_zlib;
    bool may_be_raw; /* some servers send "deflate" without its zlib wrapper */
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    size_t zstd_wanted; /* the input bytes that complete the next block */
    bool zstd_has_more;
    bool unfinished;
    bool holds_input;
    uint64_t taken;
    uint64_t given;
};

/* Object stores return whatever Content-Encoding they were given at the upload, which often names
 * no real coding. S3 removes the aws-chunked encoding from a body, but may keep the word. */
static bool changes_bytes(struct span coding)
{
    static const char *const others[] = {"identity", "none",  "null",     "aws-chunked", "binary",
                                         "7bit",     "8bit",  "base64",   "text",        "utf-8",
                                         "utf8",     "ascii", "us-ascii", "iso-8859-1",  NULL};

    return coding.len && !texts_contain_nocase(others, coding) && !span_find(coding, SPAN("/"));
}

size_t content_codings(const struct fields *fields, struct span *last)
{
    size_t count = 0;

    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        struct span rest = field_is(field, "content-encoding") ? field->value : SPAN("");

        while (rest.len) {
            struct span coding = span_trim(span_split(&rest, ','));

            if (changes_bytes(coding)) {
                *last = coding;
                count++;
            }
        }
    }
    return count;
}

static bool starts_zlib(char byte)
{
    return (byte & 0x8f) == Z_DEFLATED;
}

struct content_decoder *decoder_new(struct span coding)
{
    struct content_decoder *decoder = calloc(1, sizeof *decoder);

    if (!decoder)
        return NULL;
    decoder->may_be_raw = span_is_nocase(coding, "deflate");
    if (decoder->may_be_raw || span_is_nocase(coding, "gzip") || span_is_nocase(coding, "x-gzip"))
        decoder->uses_zlib = inflateInit2(&decoder->zlib, ZLIB_OR_GZIP) == Z_OK;
    else if (span_is_nocase(coding, "br"))
        decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    else if (span_is_nocase(coding, "zstd") && (decoder->zstd = ZSTD_createDCtx()) &&
             ZSTD_isError(
                 ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX)))
        ZSTD_freeDCtx(MOVE(decoder->zstd));
    if (decoder->uses_zlib || decoder->brotli || decoder->zstd)
        return decoder;
    free(decoder);
    return NULL;
}

static ssize_t run_zlib(struct content_decoder *decoder, struct span *in, char *out, size_t size)
{
    z_stream *zlib = &decoder->zlib;

    if (!decoder->unfinished && in->len == 0)
        return 0;
    /* gzip may have several members, one after the other. */
    if (!decoder->unfinished)
        inflateReset2(zlib,
                      decoder->may_be_raw && !starts_zlib(in->data[0]) ? -MAX_WBITS : ZLIB_OR_GZIP);
    zlib->next_in = (Bytef *)in->data;
    zlib->avail_in = (uInt)in->len;
    zlib->next_out = (Bytef *)out;
    zlib->avail_out = (uInt)size;

    int status = inflate(zlib, Z_NO_FLUSH);

    *in = span_after(*in, in->len - zlib->avail_in);
    decoder->unfinished = status != Z_STREAM_END;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR
               ? (ssize_t)(size - zlib->avail_out)
               : -1;
}

static ssize_t run_brotli(struct content_decoder *decoder, struct span *in, char *out, size_t size)
{
    size_t room = size;
    size_t offered = in->len;
    BrotliDecoderResult result = BrotliDecoderDecompressStream(
        decoder->brotli, &in->len, (const uint8_t **)&in->data, &room, (uint8_t **)&out, NULL);

    decoder->unfinished =
        result != BROTLI_DECODER_RESULT_SUCCESS && (decoder->unfinished || offered);
    return result == BROTLI_DECODER_RESULT_ERROR || (!decoder->unfinished && in->len)
               ? -1
               : (ssize_t)(size - room);
}

static ssize_t offer_to_zstd(struct content_decoder *decoder, struct span *in, size_t len,
                             void *out, size_t size)
{
    ZSTD_inBuffer input = {.src = in->data, .size = span_first(*in, len).len, .pos = 0};
    ZSTD_outBuffer output = {.dst = out, .size = size, .pos = 0};
    size_t wanted = ZSTD_decompressStream(decoder->zstd, &output, &input);

    if (ZSTD_isError(wanted))
        return -1;
    *in = span_after(*in, input.pos);
    if (input.pos || output.pos)
        decoder->unfinished = wanted != 0;
    decoder->zstd_wanted = wanted;
    decoder->zstd_has_more = output.pos == size;
    return (ssize_t)output.pos;
}

/* zstd is given one block at a time, so a call that produces output has consumed nothing of the
 * next block. */
static ssize_t run_zstd(struct content_decoder *decoder, struct span *in, void *out, size_t size)
{
    ssize_t len = decoder->zstd_has_more ? offer_to_zstd(decoder, in, 0, out, size) : 0;

    if (len || in->len == 0)
        return len;
    return offer_to_zstd(decoder, in, decoder->unfinished ? decoder->zstd_wanted : ZSTD_FIRST_READ,
                         out, size);
}

ssize_t decoder_run(struct content_decoder *decoder, struct span *in, char *out, size_t size)
{
    size_t offered = in->len;
    ssize_t len = decoder->uses_zlib ? run_zlib(decoder, in, out, size)
                  : decoder->brotli  ? run_brotli(decoder, in, out, size)
                                     : run_zstd(decoder, in, out, size);

    if (len < 0)
        return -1;
    decoder->taken += offered - in->len;
    decoder->given += (uint64_t)len;
    decoder->holds_input =
        len == 0 && decoder->unfinished && (decoder->holds_input || offered != in->len);
    return decoder->given > GROWTH_ALLOWANCE + decoder->taken * GROWTH_FACTOR ? -1 : len;
}

bool decoder_feed(struct content_decoder *decoder, struct span bytes,
                  void (*take)(struct span decoded, void *context), void *context)
{
    char decoded[QUEUE_CHUNK_SIZE];

    for (ssize_t len = 0; bytes.len || len == sizeof decoded;) {
        size_t offered = bytes.len;

        len = decoder_run(decoder, &bytes, decoded, sizeof decoded);
        if (len < 0 || (len == 0 && offered && bytes.len == offered))
            return false;
        take(span_bytes(decoded, (size_t)len), context);
    }
    return true;
}

/* Brotli and raw deflate have no magic number, so any byte may start them. */
bool decoder_may_start(const struct content_decoder *decoder, char byte)
{
    if (decoder->zstd)
        return byte == (char)(ZSTD_MAGICNUMBER & 0xff) ||
               (byte & 0xf0) == (ZSTD_MAGIC_SKIPPABLE_START & 0xf0);
    return decoder->brotli || decoder->may_be_raw || byte == GZIP_FIRST_BYTE || starts_zlib(byte);
}

bool decoder_holds_input(const struct content_decoder *decoder)
{
    return decoder->holds_input;
}

bool decoder_is_complete(const struct content_decoder *decoder)
{
    return !decoder->unfinished;
}

void decoder_free(struct content_decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->uses_zlib)
        inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}
