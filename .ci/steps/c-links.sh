# A link and a logger supplied from C and from C++, and a bare image, under the sanitizers.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-g -Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c -fsanitize=address,undefined
    -fno-sanitize-recover=all -L"$built" -lkdi -Wl,-rpath,"$built" -pthread)

cp "$built/libkdi_standin.so" "$work/libokFrontPanel.so"
cc -std=c99 tests/c/links.c "${flags[@]}" -o "$work/links"
c++ -std=c++17 tests/c/links.cpp "${flags[@]}" -o "$work/links++"
for test in links links++; do
    KDI_DRIVER_DIR=$work KDI_STANDIN=blank,flashed_sha=0123abcd timeout 120 "$work/$test"
done
