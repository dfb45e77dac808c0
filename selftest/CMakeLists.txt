# Its own program, so that no sandbox's netd pays for a TLS server or libcurl.
pkg_check_modules(libcurl REQUIRED IMPORTED_TARGET libcurl)
add_executable(keyweir-selftest
    ${PROJECT_SOURCE_DIR}/cli/options.c
    changes.c folder.c forgeries.c guest.c judge.c main.c processes.c program.c report.c trial.c
    cases/addresses.c cases/failures.c cases/groups.c cases/host.c cases/limits.c cases/log.c
    cases/masking.c cases/names.c cases/packets.c cases/requests.c cases/secrets.c cases/tls.c
    cases/files.c cases/helpers.c cases/loans.c
    lab/lab.c lab/namespaces.c lab/origin.c lab/replies.c lab/resolver.c lab/witness.c
    cases/sidecar.c pod.c
    probe/files.c probe/lookup.c probe/probe.c probe/sockets.c probe/web.c)
target_link_libraries(keyweir-selftest netd resolv PkgConfig::libcurl PkgConfig::libssl z)
