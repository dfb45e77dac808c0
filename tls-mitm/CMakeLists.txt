keyweir_library(tls-mitm
    SOURCES budget.c connection.c dial.c frame_header.c short_names.c wire.c
            tls/failures.c tls/hello.c tls/leaves.c tls/verifier.c
            http/filter.c http/head.c http/origins.c http/pool.c http/records.c
            http/reply_head.c http/session.c http/stream.c http/upgrade.c
            http/http1_client.c http/http1_reader.c http/http1_reply.c http/http1_server.c
            http/http1_writer.c
            http/http2.c http/http2_client.c http/http2_server.c
            filters/alt_svc.c filters/credentials.c filters/decoder.c filters/git.c
            filters/git_commands.c filters/git_lfs.c filters/host.c filters/limits.c
            filters/llm.c filters/mask.c
            filters/rules.c filters/sigv4.c filters/swap.c filters/tunnel.c filters/websocket.c
            filters/body_credentials.c filters/boundaries.c filters/exclusive.c filters/exposure.c
            filters/issuers.c filters/range.c filters/sieve.c
            llm/call.c llm/cost.c llm/event_stream.c llm/exchange.c llm/frames.c llm/reply.c
            llm/report.c llm/request.c llm/routes.c llm/scanner.c llm/socket.c
    USES vault llhttp
    PACKAGES libssl libnghttp2 zlib libzstd libbrotlidec yajl)
