# The stages of .ci/run that build the package in other ways, or run it on other CPUs.
checkout=$PWD
python=$checkout/.venv/bin/python
pip=(-m pip install --quiet --disable-pip-version-check)
# What another CPU or a sanitizer could change, and no test here starts a process.
kernel_tests=(-q -p no:cacheprovider tests/faults/test_bounds.py -k "stay_inside")
# What another Python or NumPy could change. `accelerate` leans on NumPy's insides.
version_tests=(-q tests/shared tests/faults tests/interop/test_{accelerate*,matmul,contractions}.py
    -k "not cudasim and not naive and not blocked and not portable")

# use_compilers CC CXX FLAG...: the flags come last, so that they override those of setup.py.
use_compilers() {
    local folder
    folder=$(mktemp -d -p "$scratch")
    export CC=$folder/$1 CXX=$folder/$2
    for name in "$1" "$2"; do
        printf '#!/bin/sh\nexec %s "$@" %s\n' "$name" "${*:3}" > "$folder/$name"
        chmod +x "$folder/$name"
    done
}

# Go to a new folder with the sources, and with the C that Cython has already made of them.
enter_copy() {
    cd "$(mktemp -d -p "$scratch")"
    (cd "$checkout" && tar c --posix --exclude '*.so' --exclude '*.o' \
        tiers tests setup.* pyproject.toml README.md build/temp.*) | tar x
}

# The same, with the objects too, apart from those that tar's options exclude.
enter_built_copy() {
    enter_copy
    (cd "$checkout" && tar c --posix "$@" build) | tar x
}

# copy_objects SET...: take these instruction sets as the ordinary build has compiled them.
copy_objects() {
    for name; do
        (cd "$checkout" && tar c --posix build/temp.*/tiers/packed/isa/"$name".o) | tar x
    done
}

compile() { "$python" setup.py --quiet build_ext --inplace --parallel 1 "$@"; }

# expect_kernels "NAME..." PYTHON...: otherwise a stage could pass by testing the wrong ones.
expect_kernels() {
    "${@:2}" -c "from tiers import packed
here = [name for name in packed.VARIANTS if not packed.missing(name)]
assert here == '$1'.split(), here"
}

# Go to a new folder, to install the package as a user does, and to test it.
enter_install() {
    cd "$(mktemp -d -p "$scratch")"
    cp -r "$checkout"/{tests,pyproject.toml} .
    printf '[build_ext]\nparallel = 1\n' > one-core.cfg
    export DIST_EXTRA_CONFIG=$PWD/one-core.cfg
    unset GEMM_TIERS_EMULATED
}

# An sdist and then a wheel, by clang, on the oldest versions that pyproject.toml admits.
oldest() {
    enter_install
    python3 -m venv old
    old/bin/python -c "import tomllib; toml = tomllib.load(open('pyproject.toml', 'rb'))
print(*toml['build-system']['requires'], *toml['project']['dependencies'], sep='\n')" |
        sed 's/>=\(.*\)/==\1.*/' > oldest.txt
    old/bin/python "${pip[@]}" -r oldest.txt build
    git clone --quiet "$checkout" clone
    use_compilers clang clang++ -O0 -Dalways_inline= -w
    old/bin/python -m build --no-isolation --outdir dist clone > build.log 2>&1 ||
        { cat build.log; false; }
    unset CC CXX
    old/bin/python "${pip[@]}" -c oldest.txt "$(echo dist/*.whl)[test,lint]"
    CXX=clang++ old/bin/python "$checkout/.ci/installed.py"
    old/bin/python -m pytest "${version_tests[@]}"
}

# From a git URL, by gcc, on the newest Python for which conda-forge has NumPy and SciPy.
newest() {
    enter_install
    micromamba create --quiet --yes --prefix "$PWD/new" --channel conda-forge \
        python numpy scipy pip pytest hypothesis mpmath pandas dask-core
    new/bin/python -c "import sys, numpy; print(sys.version, 'with NumPy', numpy.__version__)"
    use_compilers gcc g++ -O0 -Dalways_inline= -w
    new/bin/python "${pip[@]}" "git+file://$checkout"
    unset CC CXX
    new/bin/python -m pytest "${version_tests[@]}"
}

# The Windows wheel under Wine. It is also the one build that clang optimises.
windows() {
    enter_copy
    (cd "$checkout" && git ls-files wheels notebooks docs | tar c -T -) | tar x
    "$python" -m wheels check windows
}

# clang with AddressSanitizer and UndefinedBehaviorSanitizer.
sanitizers() {
    enter_copy
    # The kernels that this CPU cannot run would gain nothing from the checks.
    grep -qw avx512bw /proc/cpuinfo || copy_objects avx512 avx512_vnni avx512_bf16
    grep -qw amx_tile /proc/cpuinfo || copy_objects amx
    grep -qw avx_vnni /proc/cpuinfo || copy_objects avx2_vnni
    # Inlined and unrolled with all those checks, one file of kernels takes minutes to compile.
    use_compilers clang clang++ -O0 -Dalways_inline= -gline-tables-only -fno-wrapv -w \
        -fsanitize=address,undefined -fno-sanitize-recover=all -shared-libasan
    compile
    # Python keeps memory until it exits, so tests/faults looks for leaks in its own way.
    LD_PRELOAD=$(clang -print-file-name=libclang_rt.asan-x86_64.so) ASAN_OPTIONS=detect_leaks=0 \
        PYTHONMALLOC=malloc GEMM_TIERS_RANDOM_CALLS=250 \
        "$python" -m pytest --capture=sys "${kernel_tests[@]}"
}

# The whole package, cross-compiled, in Debian's Python for 64-bit Arm.
arm() {
    enter_copy
    unset GEMM_TIERS_EMULATED
    mkdir -p apt/{lists,archives}/partial root && touch apt/status
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends \
        python3 libpython3-dev libgomp1 libstdc++6
    for package in apt/archives/*.deb; do dpkg-deb --extract "$package" root; done
    local version
    version=$(readlink root/usr/bin/python3)
    "$python" "${pip[@]}" --target site --no-compile --only-binary :all: \
        --python-version "${version#python}" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy scipy ml_dtypes threadpoolctl platformdirs psutil pytest hypothesis

    use_compilers aarch64-linux-gnu-gcc aarch64-linux-gnu-g++ -O1 -idirafter "$PWD/root/usr/include"
    mv build/temp.* build/arm
    _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
        CPPFLAGS="-I$PWD/root/usr/include/$version" compile --build-temp build/arm

    export PYTHONPATH=$PWD/site
    local emulated=(qemu-aarch64 -cpu cortex-a72 -L root root/usr/bin/python3)
    expect_kernels "portable neon" "${emulated[@]}"
    "${emulated[@]}" -m pytest "${kernel_tests[@]}"
    # This CPU also has sdot, smmla and bfmmla.
    emulated[2]=max
    export OPENBLAS_CORETYPE=ARMV8 # The kernels that it would choose give wrong sums under QEMU 7.
    "${emulated[@]}" -c "import sys; sys.path.append('tests'); from shared.support import UNITS
assert [dtype for _, dtype, _ in UNITS] == ['bfloat16', 'int8'], UNITS"
    "${emulated[@]}" -m pytest -q -p no:cacheprovider tests/faults/test_bounds.py \
        tests/packed/test_{units,paths}.py tests/blocks/test_kernels.py \
        -k "test_units or matrix_units or (neon and (bytes or test_kernels))"
}

# The real AVX-512 and VNNI sources, with SIMDe standing in for the instructions.
avx512() {
    enter_built_copy --exclude 'avx512*.o' --exclude avx2_vnni.o
    # In this copy any CPU passes the check for AVX-512, and has VNNI if PRETEND_VNNI is 1.
    sed -i '/system_saves(0xE6)/d; s/cpuid_bit(7, 0, 2, 11)/pretend_vnni()/' tiers/packed/isa/cpu.h
    use_compilers gcc g++ -O1 -mno-avx512f -mno-avxvnni -Wno-psabi -include "$checkout/.ci/simde.h"
    compile
    expect_kernels "portable avx2 avx512" "$python"
    for vnni in 0 1; do
        PRETEND_VNNI=$vnni "$python" -m pytest "${kernel_tests[@]}"
    done
}

# A user's build, which has no emulated kernels to fall back on, on a CPU from before AVX.
without_avx2() {
    enter_built_copy
    unset GEMM_TIERS_EMULATED
    compile
    local emulated=(qemu-x86_64 -cpu Nehalem "$python")
    # OpenBLAS must choose for the emulated CPU, whatever has been set for the real one.
    export OPENBLAS_CORETYPE=Nehalem
    expect_kernels portable "${emulated[@]}"
    GEMM_TIERS_RANDOM_CALLS=30 "${emulated[@]}" -m pytest "${kernel_tests[@]}"
}
