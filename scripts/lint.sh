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
    files py | xargs -r ruff check && files py | xargs -r ruff format --check &&
        files py | grep -v /tests/ | xargs -r mypy
}

tidy_one() {
    local output start=$SECONDS commands
    commands=$(grep -lF "/$1\"" build/lint/*/compile_commands.json | head -n 1)
    if [[ -z $commands ]]; then
        echo "$1 is NOT CHECKED: this machine's build does not compile it"
        return
    fi
    output=$(clang-tidy --quiet -p "${commands%/*}" "$1" 2>&1) && echo "$1 ($((SECONDS - start)) s)" && return
    printf '%s FAILED\n%s\n' "$1" "$output"
    return 1
}
export -f tidy_one

tidy() {
    # clang cannot read GCC's precompiled headers, and the compiler's warnings are the build's to report.
    local folder
    rm -rf build/lint
    for folder in build build-engines/python build-engines/ggml; do
        [[ -e $folder/compile_commands.json ]] || continue
        mkdir -p "build/lint/${folder##*/}"
        sed -E 's/ -include [^ ]*cmake_pch\.hxx//; s/ -Werror / /' "$folder/compile_commands.json" \
            >"build/lint/${folder##*/}/compile_commands.json"
    done
    files 'c|cpp' | xargs -r -n 1 -P "$(nproc)" bash -c 'tidy_one "$0"'
}

# A pattern that matches no file is no failure.
set +o pipefail
check clang-format format
check "ruff and mypy" python_checks
check clang-tidy tidy

((${#failed[@]} == 0)) || { printf '\nFailed: %s\n' "${failed[@]}"; exit 1; }
