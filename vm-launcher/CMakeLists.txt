keyweir_library(vm-launcher
    SOURCES
        account.c
        guest_plan.c
        inspect/process.c
        launcher.c
        trust_stores.c
        vmm_settings.c
        volumes.c
        store/cache.c
        store/disk/disk.c
        store/disk/label.c
        store/disk/repair.c
        store/staging.c
        store/image/engines.c
        store/image/environment.c
        store/image/format.c
        store/image/local.c
        store/image/results.c
        store/image/store.c
        store/kernel/kernel.c
    USES copy inspect-client shadow-format vault
    PACKAGES jansson)
keyweir_embed(vm-launcher disk_script vm-launcher/store/disk/disk.sh)
keyweir_embed(vm-launcher image_script vm-launcher/store/image/build.sh)
keyweir_embed(vm-launcher kernel_config vm-launcher/store/kernel/config)
keyweir_embed(vm-launcher kernel_script vm-launcher/store/kernel/build.sh)
keyweir_embed(vm-launcher kernel_volumes_code vm-launcher/store/kernel/volumes.c.in)

keyweir_library(shadow-format SOURCES shadows/format.c shadows/plan.c shadows/removal.c shadows/store.c
    USES policy)

keyweir_library(copy
    SOURCES
        copy/common.c
        copy/draft.c
        copy/host_path.c
        copy/pack.c
        copy/transfer.c
        copy/unpack.c
        copy/unpack_trusted.c
    USES parsers)

file(GLOB virtio CONFIGURE_DEPENDS vmm/virtio/*.c)
keyweir_library(vmm
    SOURCES
        jail.c
        mux.c
        vmm_settings.c
        vmm/board/board.c
        vmm/board/disk_failure.c
        vmm/bridge.c
        vmm/kvm.c
        vmm/qemu.c
        ${virtio}
        vmm/x86/boot.c
        vmm/x86/cpu.c
        vmm/x86/cpuid.c
        vmm/x86/mp_table.c
    USES base pthread)
add_executable(keyweir-vmm vmm/main.c)
target_link_libraries(keyweir-vmm vmm)

# The file server without its main loop and its jail, as the fuzzers take it.
file(GLOB file_server CONFIGURE_DEPENDS files/requests/*.c files/tree/*.c)
keyweir_library(file-server SOURCES files/engine_link.c ${file_server}
    USES inspect-client shadow-format vmm)
add_executable(keyweir-share files/confinement.c files/main.c files/transport.c)
target_link_libraries(keyweir-share file-server)

keyweir_library(inspect-client SOURCES inspect/client.c inspect/protocol.c USES policy)

file(GLOB redactors CONFIGURE_DEPENDS inspect/redact/*.c)
keyweir_library(redactors SOURCES ${redactors} USES vault PACKAGES jansson)

# It loads libgit2 only when a file needs it. That library's name has its major and minor version.
pkg_check_modules(libgit2 REQUIRED IMPORTED_TARGET libgit2)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" libgit2_abi ${libgit2_VERSION})
file(GLOB inspector CONFIGURE_DEPENDS inspect/program/*.c)
add_executable(keyweir-inspect jail.c ${inspector})
target_include_directories(keyweir-inspect SYSTEM PRIVATE ${libgit2_INCLUDE_DIRS})
target_compile_definitions(keyweir-inspect PRIVATE
    LIBGIT2_FOLDER="${libgit2_LIBDIR}" LIBGIT2_FILE="libgit2.so.${libgit2_abi}")
target_link_libraries(keyweir-inspect inspect-client redactors ${CMAKE_DL_LIBS})

add_executable(keyweir-repair jail.c store/repair/main.c)
target_link_libraries(keyweir-repair base)

# Its own program, so that no other process pays for loading libarchive, or reads a layer.
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)
file(GLOB converter CONFIGURE_DEPENDS store/image/convert/*.c)
add_executable(keyweir-image ${converter} store/image/format.c)
target_link_libraries(keyweir-image base PkgConfig::jansson PkgConfig::libarchive)

file(GLOB changes CONFIGURE_DEPENDS changes/*.c)
add_executable(keyweir-changes ${changes})
target_link_libraries(keyweir-changes shadow-format base-json PkgConfig::libgit2)

# Static, so it has its own copy of what it needs from base/, built without sanitizers.
set(from_base
    address.c arena.c buffer.c clock.c error.c fd_io.c file.c home_file.c nvlist.c nvlist_nested.c
    local_server.c paths.c prefix_text.c queue.c span.c spawn.c text.c texts.c)
list(TRANSFORM from_base PREPEND ${PROJECT_SOURCE_DIR}/base/)
add_executable(keyweir-init
    account.c
    guest_plan.c
    mux.c
    trust_stores.c
    ../parsers/copy_stream.c
    copy/common.c
    copy/draft.c
    copy/pack.c
    copy/unpack.c
    copy/unpack_trusted.c
    guest/change_list.c
    guest/container_folders.c
    guest/containers.c
    guest/docker.c
    guest/files.c
    guest/git.c
    guest/home.c
    guest/host_changes.c
    guest/job_control.c
    guest/jobs.c
    guest/background_output.c
    guest/locales.c
    guest/logins.c
    guest/main.c
    guest/network.c
    guest/programs.c
    guest/quotas.c
    guest/root.c
    guest/runtime/container_trust.c
    guest/runtime/json_parts.c
    guest/runtime/runtime.c
    guest/storage.c
    guest/task.c
    guest/timekeeping.c
    guest/trust.c ${from_base})
set_target_properties(keyweir-init PROPERTIES NO_SANITIZERS ON POSITION_INDEPENDENT_CODE OFF)
target_link_libraries(keyweir-init pthread)
target_link_options(keyweir-init PRIVATE -static -s)
