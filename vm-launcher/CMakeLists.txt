keyweir_library(vm-launcher
    SOURCES cache.c launcher.c stores.c image/image.c kernel/kernel.c
    USES vault)
keyweir_embed(vm-launcher image_script vm-launcher/image/build.sh)
keyweir_embed(vm-launcher kernel_config vm-launcher/kernel/config)
keyweir_embed(vm-launcher kernel_script vm-launcher/kernel/build.sh)

keyweir_library(vmm
    SOURCES protocol.c vmm/board.c vmm/boot.c vmm/bridge.c vmm/cpu.c vmm/kvm.c vmm/mp_table.c
            vmm/qemu.c vmm/virtio/block.c vmm/virtio/console.c vmm/virtio/device.c vmm/virtio/net.c
            vmm/virtio/ring.c vmm/virtio/rng.c
    USES base pthread)
add_executable(keyweir-vmm vmm/main.c)
target_link_libraries(keyweir-vmm vmm)

# Static, so it has its own copy of what it needs from base/, built without sanitizers.
set(from_base address.c buffer.c error.c file.c span.c spawn.c text.c)
list(TRANSFORM from_base PREPEND ${PROJECT_SOURCE_DIR}/base/)
add_executable(keyweir-init
    guest/command.c guest/main.c guest/network.c guest/root.c protocol.c stores.c ${from_base})
set_target_properties(keyweir-init PROPERTIES NO_SANITIZERS ON POSITION_INDEPENDENT_CODE OFF)
target_link_options(keyweir-init PRIVATE -static -s)
