# Holds, without a clock, what makes channel-major output from 16 KiB reads fast: a read makes one
# block, and that is written in the order of the output. Cachegrind counts the writes that miss a
# cache of 16 whole pages. Such a frame has about 22. Two blocks a read double that, and writing in
# the wire's order multiplies it by 7.
budget=33
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KDI_DISCOVERY_DIR=$work

cc -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror -Iinclude tests/c/short_reads.c \
    -L"$built" -lkdi -Wl,-rpath,"$built" -o "$work/short_reads"
cd "$work"
"$KDI" record input --device sim:speed=max --lanes 0xffffffff --seconds 0.004 >/dev/null
frames=$(valgrind --quiet --tool=cachegrind --cache-sim=yes --cachegrind-out-file=counts \
    --I1=32768,8,64 --D1=32768,8,64 --LL=65536,16,4096 ./short_reads input/samples.kdi)
misses=$(awk '/^events:/ { for (i = 2; i <= NF; i++) if ($i == "DLmw") column = i }
    /^summary:/ && column { print $column }' counts)
echo "$((misses / frames)) page misses a frame, of at most $budget"
((misses > 0 && misses <= budget * frames))
