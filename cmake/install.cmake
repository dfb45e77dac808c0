# `cmake --install`. All programs lie in one folder, as in the build, and bin/keyweir is a link into
# it. Each finds the others through /proc/self/exe, so the tree can be moved whole.
include(GNUInstallDirs)

option(KEYWEIR_KERNEL "Build the guest's kernel now and install it, not at each user's first run" OFF)
set(KEYWEIR_SYSTEMD_DIR lib/systemd/system CACHE STRING "Where systemd's units go")
set(KEYWEIR_ZSH_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING "Where zsh's completion goes")

set(home ${CMAKE_INSTALL_LIBEXECDIR}/keyweir)
set(share ${CMAKE_INSTALL_DATADIR})
set(made ${PROJECT_BINARY_DIR}/packaging)
file(MAKE_DIRECTORY ${made})

# Helpers start with no variables, so LD_LIBRARY_PATH could not lead them to a library.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} DESTINATION ${home})

file(RELATIVE_PATH link ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/keyweir/keyweir)
file(CREATE_LINK ${link} ${made}/keyweir SYMBOLIC)
install(FILES ${made}/keyweir TYPE BIN)

if(KEYWEIR_KERNEL)
    add_custom_command(OUTPUT ${made}/vmlinux COMMAND keyweir image kernel ${made}/vmlinux
        DEPENDS vm-launcher/store/kernel/config vm-launcher/store/kernel/build.sh USES_TERMINAL VERBATIM)
    add_custom_target(guest-kernel ALL DEPENDS ${made}/vmlinux)
    install(FILES ${made}/vmlinux DESTINATION ${home})
endif()

add_custom_command(OUTPUT ${made}/man1/keyweir.1
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/man/write.sh $<TARGET_FILE:keyweir> ${made}/man1
    DEPENDS ${programs} packaging/man/write.sh packaging/man/page.awk packaging/man/overview.man
    VERBATIM)
add_custom_target(man-pages ALL DEPENDS ${made}/man1/keyweir.1)
install(DIRECTORY ${made}/man1 TYPE MAN)

# The profile names the program's path, which `cmake --install --prefix` may still change.
string(CONFIGURE [[
    get_filename_component(home "@home@" ABSOLUTE BASE_DIR "${CMAKE_INSTALL_PREFIX}/")
    get_filename_component(share "@share@" ABSOLUTE BASE_DIR "${CMAKE_INSTALL_PREFIX}/")
    set(file "${share}/apparmor/extra-profiles/keyweir")
    file(READ "@PROJECT_SOURCE_DIR@/conf/apparmor" profile)
    string(REPLACE /usr/libexec/keyweir "${home}" profile "${profile}")
    file(WRITE "$ENV{DESTDIR}${file}" "${profile}")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${file}")
]] write_profile @ONLY)
install(CODE "${write_profile}")

install(DIRECTORY conf/systemd/ DESTINATION ${KEYWEIR_SYSTEMD_DIR})
install(FILES packaging/completion/keyweir.bash RENAME keyweir
    DESTINATION ${share}/bash-completion/completions)
install(FILES packaging/completion/keyweir.zsh RENAME _keyweir DESTINATION ${KEYWEIR_ZSH_DIR})
install(FILES packaging/completion/keyweir.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES conf/sandboxfile.schema.json DESTINATION ${share}/keyweir)

# As in the repository, so that the links between them hold.
install(FILES README.md CHANGELOG.md SECURITY.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs conf TYPE DOC)
