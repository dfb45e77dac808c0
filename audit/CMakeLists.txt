keyweir_library(audit
    SOURCES
        chain.c
        file_records.c
        findings.c
        floods.c
        lines.c
        log.c
        log_file.c
        record.c
        run_records.c
        seal.c
        seal_line.c
        sink_progress.c
        store.c
        summary.c
        syncer.c
        tls_advice.c
        advice/attempt.c
        advice/presets.c
        advice/proposal.c
        advice/replay.c
        advice/run_policies.c
        advice/suggest.c
        export/csv.c
        export/ocsf.c
        page/page.c
        reading/copy.c
        reading/describe.c
        reading/entry.c
        reading/moment.c
        reading/old_reasons.c
        reading/overview.c
        reading/query.c
        reading/show.c
        reading/verify.c
    USES vault pthread
    PACKAGES jansson)

add_subdirectory(page)
list(TRANSFORM page_scripts PREPEND audit/page/)
keyweir_embed(audit page_html audit/page/page.html)
keyweir_embed(audit page_style audit/page/page.css)
keyweir_embed(audit page_script "${page_scripts}")

add_executable(keyweir-ship ship/main.c ship/otlp.c ship/syslog.c)
target_link_libraries(keyweir-ship audit netd-upstream PkgConfig::libcurl PkgConfig::libssl)
