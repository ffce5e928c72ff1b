#!/usr/bin/env bash
# Runs the test that its argument names. CMakeLists.txt sets the variables in capitals.
set -euo pipefail

here=$SOURCE/tests/package
# released_NAME is the test NAME on release 0.1's examples, which are never edited.
released=$here/release-0.1
name=${1#released_}
examples=$SOURCE/docs/examples
[[ $name == "$1" ]] || examples=$released/examples
prefix="$SCRATCH/moved package"
work=$SCRATCH/$1
rm -rf "$work"
mkdir -p "$work"
cd "$work"

fail() { echo "FAILED: $*"; exit 1; }
has_target() { [[ " $TARGETS " == *" $1 "* ]]; }

# Runs a command, shows its output and keeps it for `expect`.
run() { "$@" 2>&1 | tee output; }
refused() { if run "$@"; then fail "this should have failed: $*"; fi; }
# CMake wraps its messages, so lines are joined first.
expect() { tr -s ' \n' ' ' <output | grep -E -- "$1" >/dev/null || fail "the output lacks '$1'"; }

configure() {
    "$CMAKE" -S "$1" -B build --no-warn-unused-cli -DCMAKE_PREFIX_PATH="$prefix" -DHALATION_HALIDE_DIR="$HALIDE_DIR" \
        -DCMAKE_{C,CXX}_FLAGS="-Wall -Wextra" -DCMAKE_COMPILE_WARNING_AS_ERROR="$WERROR" "${@:2}"
}
build() { "$CMAKE" --build build --parallel 2 "$@"; }

# The first of the complete CPU targets that this machine runs. The whole list is read, or its pipe would break.
cpu_target() { "$BUILD/bin/halation" info --kernels | grep -Eo '\b(x86_64|avx2|avx512|neon)_prefill' | sed -n '1s/_prefill//p'; }

expect_right_decodes() {
    run "$1/decode_c"
    expect 'request 0: 9.75 request 1: 2.75'
    run "$1/decode_cpp"
    expect '1024 of 1024 results are 2'
}

test_install_and_move() {
    rm -rf "$prefix"
    "$CMAKE" --install "$BUILD" --prefix "$work/first" >/dev/null
    mv first "$prefix"
    ! grep -rlIF -e "$SOURCE" -e "$BUILD" "$prefix" || fail "these installed files hold a path of the build"
    ! find "$prefix" -iname '*simulat*' | grep . || fail "the simulator was installed"
}

test_link() {
    configure "$examples/link"
    build
    expect_right_decodes build
    [[ ! -e build/.deps ]] && ! grep -E 'HALATION_NVCC|CUDA|Python' build/CMakeCache.txt ||
        fail "linking looked for Halide, CUDA or Python"
    rm -r build
    configure "$here/c_only"
    build
    build/dlpack
}

test_old_header() {
    (cd "$released" && find . -type f | LC_ALL=C sort | xargs sha256sum) | diff "$released.sha256" - ||
        fail "the copy of release 0.1 was edited"
    "$CC" -std=c99 -pedantic-errors -I"$released/include" "$here/old_header.c" -o program \
        -L"$prefix/$LIBDIR" -Wl,-rpath,"$prefix/$LIBDIR" -lhalation
    run ./program
    expect 'attention: 2 and 6 merged: 4'
}

# The README's order: ./dev bench finds no compiler for AMD's cards, or an old one, and ./dev test installs one.
test_new_compiler() {
    mkdir bin
    # Any program will do as a compiler that is too old. The search prefers the highest number.
    ln -s /bin/false bin/clang++-23
    local options=(-DCMAKE_PROGRAM_PATH="$work/bin" -DCMAKE_IGNORE_PREFIX_PATH=/opt/rocm -DHALATION_TARGETS=all
        -DHALATION_ONLY=merge -DHALATION_BUILD_TESTS=OFF -DHALATION_BUILD_TOOLS=OFF)
    unset ROCM_PATH
    configure "$SOURCE" "${options[@]}" >/dev/null
    run cat build/left_out.txt
    expect 'gfx942: [^ ]*clang\+\+-23 is too old'
    ln -s /bin/true bin/clang++-24
    configure "$SOURCE" >/dev/null
    ! grep gfx build/left_out.txt || fail "the new compiler was not used"
    configure "$SOURCE" -DHALATION_AMDGPU_CLANG="$work/bin/clang++-23" >/dev/null
    configure "$SOURCE" >/dev/null
    grep gfx942 build/left_out.txt || fail "the compiler that was given was not kept"
}

test_archive() {
    "$CPACK" --config "$BUILD/CPackConfig.cmake" -B . -D CPACK_ARCHIVE_COMPONENT_INSTALL=ON -D CPACK_COMPONENTS_ALL=library
    tar -xf halation-*-library.tar.gz
    export PKG_CONFIG_PATH=$work/$LIBDIR/pkgconfig
    local flags
    for flags in "$(pkg-config --cflags --libs halation) -Wl,-rpath,$work/$LIBDIR" \
        "$(pkg-config --static --cflags --libs halation | sed 's/-lhalation /-l:libhalation.a /')"; do
        # shellcheck disable=SC2086
        "$CC" -std=c99 -pedantic-errors "$examples/link/decode.c" -o decode $flags
        run ./decode
        expect 'request 0: 9.75 request 1: 2.75'
    done
    ! readelf -d decode | grep halation || fail "the static link needs the shared library"
}

# The cross build is the one that tests/neon made, with this build's GPU kernels.
test_aarch64_package() {
    prefix=$work/package
    "$CMAKE" --install "$BUILD/tests/neon/cross/halation" --prefix "$prefix" --component library >/dev/null
    configure "$examples/link" --toolchain "$SOURCE/cmake/aarch64-linux-gnu.cmake"
    build
    local system=(-L "$(dirname "$(realpath "$(aarch64-linux-gnu-gcc -print-file-name=libc.so.6)")")/..") target
    run "$QEMU" "${system[@]}" build/decode_c
    expect 'request 0: 9.75 request 1: 2.75'
    run "$QEMU" "${system[@]}" build/decode_cpp
    expect '1024 of 1024 results are 2'
    for target in $TARGETS; do
        [[ $target != sm_* && $target != gfx* ]] || nm build/decode_c | grep "halation_image_${target}_" >/dev/null ||
            fail "the program lacks the $target kernels"
    done
}

# No compiler is run, so any program will do for AMD's.
test_chip_names() {
    local options=(-DHALATION_ONLY=merge -DHALATION_BUILD_TESTS=OFF -DHALATION_BUILD_TOOLS=OFF
        -DHALATION_AMDGPU_CLANG=/bin/true)
    printf '#!/bin/sh\necho "release 12.8"\n' >nvcc
    chmod +x nvcc
    run configure "$SOURCE" "${options[@]}" -DHALATION_NVCC="$work/nvcc" -DHALATION_TARGETS=sm_89,GFX1151,gfx1201,gfx1100
    expect 'kernel targets: sm_80 sm_86 gfx11 gfx12 gfx1100 '
    refused configure "$SOURCE" -DHALATION_TARGETS=sm_121
    expect 'has sm_121, but .* is not from CUDA 12.9 or later'
    refused configure "$SOURCE" -DHALATION_TARGETS=gfx1030
    expect "has 'gfx1030'; .* it may have: .* gfx11 gfx1100 gfx12"
}

test_symbols() {
    local library=$prefix/$LIBDIR/libhalation.so
    run readelf -d "$library"
    expect 'soname: \[libhalation\.so\.0\]'
    ! grep NEEDED output | grep -Ev '\[(libc|libm|libdl|libpthread|libstdc\+\+|libgcc_s|ld-linux[^.]*)\.so' ||
        fail "the shared library needs more than libc and libstdc++"

    nm -D --defined-only --demangle "$library" | cut -d ' ' -f 3- | sort >exported
    ! grep -Ev '^halation(_|::)' exported || fail "the shared library exports these"
    grep -Eo '^HALATION_API [^(]*' "$prefix/include/halation/halation.h" | grep -Eo '[a-z_]+$' | sort >declared
    [[ $(wc -l <declared) -gt 20 ]] || fail "found too few functions in the header"
    ! comm -13 exported declared | grep . || fail "the shared library lacks these"

    # The standard library's templates are weak and merge with the host's. All else must be ours.
    nm --defined-only --extern-only --demangle "$prefix/$LIBDIR"/libhalation*.a | grep -E '^[0-9a-f]+ [BDRT] ' >strong
    ! grep -Ev ' halation(_|::)' strong || fail "the static libraries define these"
    # So a host's own Halide runtime has nothing to collide with, in either order of linking.
    ! nm "$prefix/$LIBDIR"/libhalation*.a "$library" 2>/dev/null | grep ' halide_' || fail "the libraries have these"
}

test_schedule() {
    local cpu
    cpu=$(cpu_target)
    configure "$examples/schedule" -DCPU_TARGETS="$cpu"
    build
    run env CUDA_VISIBLE_DEVICES= build/schedule
    expect "dispatch chose ${cpu}_mine_bf16_d128: the program's own kernel.* ${cpu}_prefill[^:]*: relative difference"
    run build/schedule  # on a card, if there is one
    expect "dispatch chose [a-z0-9_]+_mine_bf16_d128"
    [[ $examples != "$released"/* ]] || return 0
    build --target my_cpu_kernels_show >output
    expect "${cpu}_mine_bf16_d128.stmt.*produce score"
    ! cmp -s "build/my_cpu_kernels.kernels/$cpu/${cpu}_mine_bf16_d128.stmt" \
        "$(echo "$BUILD/schedules/$cpu/${cpu}"_prefill*_bf16_d512.stmt | cut -d ' ' -f 1)" || fail "the same code"

    configure "$examples/schedule" -DCPU_PARAMETERS=rows=18
    refused build --target my_cpu_kernels
    expect "kernel ${cpu}_mine_bf16_d128: score: a tile of [0-9]+ does not divide rows, which is 18"
    has_target sm_80 || return 0

    build --target my_gpu_kernels_show >output
    expect 'sm_80_mine_bf16_d128.tile.*sm_80_mine_bf16_d128.cu'
    configure "$examples/schedule" -DGPU_PARAMETERS=rows=48
    refused build --target my_gpu_kernels
    expect 'kernel sm_80_mine_bf16_d128: .*(score|block_mix)'
    configure "$examples/schedule" -DGPU_PARAMETERS='keys=128;stages=8'
    refused build --target my_gpu_kernels
    expect 'kernel sm_80_mine_bf16_d128: .*shared memory'
}

test_variant() {
    # One target of each family, and one kernel for each GPU, to keep the test short.
    local cpu targets target
    cpu=$(cpu_target)
    targets=$cpu
    for target in sm_80 sm_90a gfx942; do ! has_target $target || targets+="|$target"; done
    configure "$examples/variant" -DCOPIED_KERNELS="^(${cpu}_prefill[0-9]*_bf16_d512|($targets)_prefill_bf16_d128)$"
    build
    run build/variant
    expect 'ran [a-z0-9_]+_documents_.*one sequence and four requests: relative difference'
    for target in ${targets//|/ }; do
        nm --defined-only "build/libdocument_kernels_$target.a" | grep "${target}_documents_" >/dev/null ||
            fail "no variant kernel for $target"
    done
}

test_engine() {
    configure "$examples/engine"
    build
    run build/engine
    [[ $(grep -c 'relative difference' output) == 7 ]] || fail "not every request was checked"
    expect 'served every request'
}

test_sparse() {
    configure "$examples/sparse"
    build
    run build/deepseek_v32
    expect 'lists and a mask: relative difference'
    run build/deepseek_v4
    expect 'two calls and one: relative difference'
}

test_mpi() {
    configure "$examples/mpi"
    build
    # Open MPI's settings for a container: root is allowed, and the ranks stay on this host.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
        PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_plm_rsh_agent=false \
        OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
    run mpiexec -n 2 build/mpi
    expect '2 ranks and one: relative difference'
}

test_fetch_content() {
    # The sources as they are now, whether or not they are committed.
    mkdir origin
    cp -r "$SOURCE"/{CMakeLists.txt,cmake,generators,runtime,schedules} origin
    git -C origin init -q -b main
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@example.com commit -qm Snapshot

    local cpu=x86_64
    [[ $(uname -m) == x86_64 ]] || cpu=neon
    head -n 2 "$here/candidates.profile" | sed "s/x86_64/$cpu/" >one.profile
    configure "$here/fetching" -DHALATION_GIT_URL="file://$work/origin" -DHALATION_TARGETS=$cpu -DHALATION_TYPES=bf16 \
        -DHALATION_ONLY=decode4_b?f16 -DHALATION_PROFILE="$work/one.profile"
    build
    expect_right_decodes build/link
    run build/choices
    expect "bf16, 3 heads: ${cpu}_tuned_[0-9a-f]+_bf16_d512, the tuning profile's choice"
    expect "bf16, 4 heads: ${cpu}_decode4_bf16_d512, the least work"
    expect "f16: no $cpu kernel in this build takes f16.*to build one, add f16 to HALATION_TYPES f32:"
    expect "f32: ${cpu}_own_f32_d512, the program's own kernel"
}

read_profile() { "$CMAKE" -DPROFILE="$1" -P "$here/read_profile.cmake"; }

test_profile_errors() {
    local line
    line=$(sed -n 2p "$here/candidates.profile")
    printf '\xef\xbb\xbf# mine\r\nHalation-Profile  1\r\n\r\n\t%s # [a; b\r\n' "${line/group=3/GROUP = 3}" >saved
    run read_profile saved
    [[ $(cat output) == "-- $line" ]] || fail "a profile from Windows was misread"

    bad() { printf '%s\n' "$1" "$2" >bad; refused read_profile bad; expect "$3"; }
    bad 'halation-profile 2' "$line" 'bad:1: the profile has version 2'
    bad '' "$line" "bad:2: a profile must begin with"
    bad 'halation-profile 1' "${line/group/grup}" "bad:2: 'grup=3' is not NAME=VALUE"
    bad 'halation-profile 1' "${line/group=3/group=0}" "bad:2: group is '0'; it must be a positive"
    bad 'halation-profile 1' "${line/ type=bf16/}" "bad:2: type is ''; it must be bf16"
    bad 'halation-profile 1' "$line group=4" "bad:2: group is given twice"
}

test_tuning() {
    local plan=("$BUILD/bin/halation_tune_plan" --device cpu --folder .) tuner=$BUILD/bin/halation_sample_tuner
    printf '\xef\xbb\xbf# my model\r\nbatch = 2, keys=300\theads=6/2 dim=64 page=16\r\n' >shapes
    run "${plan[@]}" --shapes-file shapes --try keys=16:64,prefetch=0:1
    expect '4 candidates against'
    run read_profile candidates.profile
    expect 'phase=decode head_dim=64 group=3 type=bf16 .* parameters=keys=64,prefetch=1,rows='
    printf 'keys=300\nkeys=300 Keys=400\n' >shapes
    refused "${plan[@]}" --shapes-file shapes
    expect "shapes:2: 'keys' is given twice"
    refused "${plan[@]}" q=1+100,keys=100+100,page=16
    expect 'mixes decode and prefill'

    # With no gain asked for, a candidate wins. It replaces the line for the same calls, and no other.
    { cat "$here/candidates.profile"; tail -n 1 "$here/candidates.profile" | sed 's/group=3/group=5/'; } >profile
    run "$tuner" --output profile --seconds 0.002 --least-gain 0
    expect '\[2/2\] cpu_decode d512 keys=16,rows=2: [0-9.]+ x.*Chose cpu_decode'
    run read_profile profile
    [[ $(grep -c group=3 output) == 1 && $(grep -c group=5 output) == 1 ]] || fail "the wrong lines were kept"
    run "$tuner" --output profile --seconds 0.002 --least-gain 1000
    expect 'Kept the usual kernel'
    ! grep group=3 profile || fail "a line that lost was kept"

    echo notes >notes
    refused "$tuner" --output notes
    [[ $(cat notes) == notes ]] || fail "another file was overwritten"
}

"test_$name"
echo "passed"
cd ..
rm -rf "$work"
