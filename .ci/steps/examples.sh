# The Rust examples, as `cargo test` has built them: one records while another attaches and marks.
examples=$PWD/target/debug/examples
[ -x "$examples/attach" ] || cargo build --quiet --locked --workspace --examples
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KDI_DISCOVERY_DIR=$work
board=sim:dead=0xfffffffc

timeout 60 "$examples/acquire" $board | grep -F '29629 frames of 64 channels at 29629.63 Hz, 0 lost'

timeout 120 "$examples/record" "$work/session" 100 $board >"$work/printed" &
recorder=$!
until "$KDI" info --device attach >/dev/null 2>&1; do
    kill -0 $recorder
    sleep 0.1
done
timeout 60 "$examples/attach"
"$KDI" stop
wait $recorder
for line in ': baseline' ': trial 3' 'channel 0 begins with'; do
    grep -F "$line" "$work/printed"
done
