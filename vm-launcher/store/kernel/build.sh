#!/bin/sh
# Builds the guest's kernel. keyweir runs this once, and keeps the result in its cache.
#
#   build.sh SOURCE_TAR CODE    reads the options from ./input, and writes ./made
#
# CODE is the text of volumes.c.in.
set -eu
source_tar=$1 code=$2 config=$PWD/input work=$PWD/source log=log

for tool in make gcc flex bison bc xz strip; do
    command -v "$tool" >/dev/null && continue
    echo "keyweir: building the guest's kernel needs '$tool'; on Debian:" \
        "apt install build-essential flex bison bc libelf-dev xz-utils" >&2
    exit 1
done

mkdir "$work"
echo "keyweir: unpacking the kernel's source" >&2
tar -xf "$source_tar" -C "$work" --strip-components=1 --exclude='*/drivers/gpu/drm/*.[ch]' \
    --exclude='*/drivers/net/ethernet/*.[ch]' --exclude='*/drivers/net/wireless/*.[ch]' \
    --exclude='*.dts' --exclude='*.dtsi' --exclude='*.rst'

printf %s "$code" >"$work/fs/fuse/volumes.c"
sed -i -e '/^static const struct file_operations fuse_file_operations/i #include "volumes.c"' \
    -e 's/\(\.\(lock\|flock\|read_iter\)\s*= \)fuse_file_/\1volume_file_/' "$work/fs/fuse/file.c"
if [ "$(grep -c '"volumes.c"\|= volume_file_' "$work/fs/fuse/file.c")" != 4 ]; then
    echo "keyweir: this kernel's fs/fuse/file.c is not that of Linux 6.12" >&2
    exit 1
fi

# Half of the compiler's time would go into reading the same headers for each file, so they are
# precompiled. GCC refuses such a header if a macro that it mentions is set on the command line.
# Each file's names therefore come under other macros, which names.h renames.
printf '#include <linux/%s.h>\n' compiler-version kconfig compiler_types module slab mm fs \
    sched/signal pagemap uaccess >"$work/common.h"
printf '#include %s\n' '"common.h"' '<net/ip.h>' '<net/ipv6.h>' >"$work/network.h"
for name in KBUILD_MODNAME KBUILD_BASENAME KBUILD_MODFILE __KBUILD_MODNAME; do
    echo "#define $name OWN_$name"
done >"$work/names.h"
cat >>"$work/scripts/Makefile.lib" <<'END'
shared_flags = -w $(NOSTDINC_FLAGS) $(filter-out -include %.h,$(LINUXINCLUDE)) $(_c_flags)
name_flags = $(patsubst -D%,-DOWN_%,$(modfile_flags) $(basename_flags) $(modname_flags))
ifneq ($(filter net/% drivers/net/% kernel/bpf/%,$(obj)/),)
precompiled := network.h
else ifneq ($(filter arch/x86/events/% block/% drivers/% fs/% io_uring/% ipc/% kernel/% mm/% \
                     security/%,$(obj)/),)
precompiled := common.h
endif
ifdef precompiled
c_flags = -Wp,-MMD,$(depfile) -include $(precompiled) -include names.h $(shared_flags) $(name_flags)
endif
END
cat >>"$work/Kbuild" <<'END'
prepare: common.h.gch network.h.gch
%.h.gch: %.h $(offsets-file) include/generated/autoconf.h ; $(CC) $(shared_flags) -o $@ $<
END

export KBUILD_BUILD_USER=keyweir KBUILD_BUILD_HOST=keyweir
{
    make -C "$work" KCONFIG_ALLCONFIG="$config" allnoconfig &&
        make -C "$work" -j "$(nproc)" vmlinux &&
        strip -o "$work/stripped" "$work/vmlinux"
} 2>&1 | tee "$log" | {
    count=0
    while read -r step _; do
        [ "$step" = CC ] || continue
        count=$((count + 1))
        [ $((count % 100)) -ne 0 ] || echo "keyweir: compiled $count of about 1200 files" >&2
    done
}

[ -e "$work/stripped" ] || { tail -n 20 "$log" >&2; exit 1; }
if grep ^CONFIG_ "$config" | grep -vxFf "$work/.config" >&2; then
    echo "keyweir: this kernel's source does not offer the options above" >&2
    exit 1
fi
mv "$work/stripped" made
