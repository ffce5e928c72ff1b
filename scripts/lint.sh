#!/usr/bin/env bash
# Checks the given files, or all that git knows. Run it as ./dev lint, which sets up the tools and build/.
set -uo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard -- "${given[@]}" | grep -E "\.($1)$"; }
given=("$@")
failed=()
check() {
    printf '\n== %s\n' "$1"
    "${@:2}" || failed+=("$1")
}

format() { files 'c|cpp|h|hpp|cu|cuh' | xargs -r clang-format --dry-run --Werror; }

python_checks() {
    files py | xargs -r ruff check && files py | xargs -r ruff format --check && files py | xargs -r mypy
}

tidy_one() {
    local output start=$SECONDS
    if ! grep -qF "/$1\"" build/lint/compile_commands.json; then
        echo "$1 is NOT CHECKED: this machine's build does not compile it"
        return
    fi
    output=$(clang-tidy --quiet -p build/lint "$1" 2>&1) && echo "$1 ($((SECONDS - start)) s)" && return
    printf '%s FAILED\n%s\n' "$1" "$output"
    return 1
}
export -f tidy_one

tidy() {
    # clang cannot read GCC's precompiled headers, and the compiler's warnings are the build's to report.
    mkdir -p build/lint
    sed -E 's/ -include [^ ]*cmake_pch\.hxx//; s/ -Werror / /' build/compile_commands.json >build/lint/compile_commands.json
    files 'c|cpp' | xargs -r -n 1 -P "$(nproc)" bash -c 'tidy_one "$0"'
}

# A pattern that matches no file is no failure.
set +o pipefail
check clang-format format
check "ruff and mypy" python_checks
check clang-tidy tidy

((${#failed[@]} == 0)) || { printf '\nFailed: %s\n' "${failed[@]}"; exit 1; }
