# pylsl receives the recorded samples, in a network namespace that has only loopback.
# With the argument `bench`, it measures the outlet instead.
isolate=(unshare --net)
[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
PATH=$PATH:/usr/sbin:/sbin "${isolate[@]}" \
    sh -c 'ip link set lo up && exec python tests/readers/lsl.py "$@"' sh "$KDI" "$@"
