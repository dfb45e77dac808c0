#include "tls-mitm/filters/decoder.h"

#include <brotli/decode.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

enum {
    ZLIB_OR_GZIP = MAX_WBITS + 32,
    ZSTD_WINDOW_LOG_MAX = 23, /* 8 MiB, the most that HTTP allows (RFC 9659) */
};

struct decoder {
    z_stream zlib;
    bool uses_zlib;
    bool may_be_raw; /* some servers send "deflate" without its zlib wrapper */
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    bool unfinished;
};

struct decoder *decoder_new(struct span coding)
{
    struct decoder *decoder = calloc(1, sizeof *decoder);

    if (!decoder)
        return NULL;
    decoder->may_be_raw = span_is_nocase(coding, "deflate");
    if (decoder->may_be_raw || span_is_nocase(coding, "gzip") || span_is_nocase(coding, "x-gzip"))
        decoder->uses_zlib = inflateInit2(&decoder->zlib, ZLIB_OR_GZIP) == Z_OK;
    else if (span_is_nocase(coding, "br"))
        decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    else if (span_is_nocase(coding, "zstd") && (decoder->zstd = ZSTD_createDCtx()))
        ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    if (decoder->uses_zlib || decoder->brotli || decoder->zstd)
        return decoder;
    free(decoder);
    return NULL;
}

static ssize_t run_zlib(struct decoder *decoder, struct span *in, char *out, size_t size)
{
    z_stream *zlib = &decoder->zlib;

    if (!decoder->unfinished && in->len == 0)
        return 0;
    /* gzip may have several members, one after the other. */
    if (!decoder->unfinished)
        inflateReset2(zlib, decoder->may_be_raw && (in->data[0] & 0x8f) != Z_DEFLATED
                                ? -MAX_WBITS
                                : ZLIB_OR_GZIP);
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

static ssize_t run_brotli(struct decoder *decoder, struct span *in, char *out, size_t size)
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

static ssize_t run_zstd(struct decoder *decoder, struct span *in, void *out, size_t size)
{
    ZSTD_inBuffer input = {in->data, in->len, 0};
    ZSTD_outBuffer output = {out, size, 0};
    size_t wanted = ZSTD_decompressStream(decoder->zstd, &output, &input);

    *in = span_after(*in, input.pos);
    if (input.pos || output.pos)
        decoder->unfinished = wanted != 0;
    return ZSTD_isError(wanted) ? -1 : (ssize_t)output.pos;
}

ssize_t decoder_run(struct decoder *decoder, struct span *in, char *out, size_t size)
{
    return decoder->uses_zlib ? run_zlib(decoder, in, out, size)
           : decoder->brotli  ? run_brotli(decoder, in, out, size)
                              : run_zstd(decoder, in, out, size);
}

bool decoder_is_complete(const struct decoder *decoder)
{
    return !decoder->unfinished;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->uses_zlib)
        inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}
